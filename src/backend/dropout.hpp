#pragma once

#include "backend/random.hpp"
#include "backend/value_tasks.hpp"

namespace ganglion {

/// Dropout's arithmetic. One random draw covers one element in four consecutive batch slots.
class DropoutRule {
public:
    explicit DropoutRule(const DropoutMask& mask)
        : stream_(mask.seed, Purpose::dropout, mask.layer),
          mask_(mask),
          threshold_(static_cast<std::uint32_t>(mask.rate * 0x1p32)),
          scale_(static_cast<float>(1 / (1 - mask.rate))) {}

    // Each `p` is a position in the task's view.
    constexpr Index slot(const Position& p) const {
        const Index own = mask_.origin[0] + p[0];
        return mask_.shared_slots == 1 ? own : static_cast<std::uint32_t>(own) / mask_.shared_slots;
    }
    constexpr Index element(const Position& p) const {
        const Position& origin = mask_.origin;
        const Index row = (origin[1] + p[1]) * mask_.shape.rows + origin[2] + p[2];
        return mask_.unit == DropoutUnit::value     ? row * mask_.shape.columns + origin[3] + p[3]
               : mask_.unit == DropoutUnit::channel ? origin[1] + p[1]
                                                    : 0;
    }

    /// The random words of an element in slots 4 * quad to 4 * quad + 3.
    GANGLION_EVERYWHERE std::array<std::uint32_t, 4> draw(Index element, Index quad) const {
        return stream_.block(element, quad, *mask_.step);
    }
    /// draw() returns four random words, and lane() picks the one for `p`.
    GANGLION_EVERYWHERE Index lane(const Position& p) const { return slot(p) % 4; }
    GANGLION_EVERYWHERE std::array<std::uint32_t, 4> draw(const Position& p) const {
        return draw(element(p), slot(p) / 4);
    }
    GANGLION_EVERYWHERE float apply(float value, std::uint32_t bits) const {
        const float kept = value * scale_;
        return bits < threshold_ ? 0.0F : kept;
    }

private:
    RandomStream stream_;
    DropoutMask mask_;
    std::uint32_t threshold_;
    float scale_;
};

}  // namespace ganglion
