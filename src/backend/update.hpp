#pragma once

// The optimisers' arithmetic on one weight, shared by every back end.

#include <cmath>

#include <ganglion/shape.hpp>

#include "backend/everywhere.hpp"
#include "backend/operand.hpp"

namespace ganglion {

/// A parameter's arrays, all in one layout. Those that the optimiser does not need are null.
struct Slots {
    Out value{};
    Out gradient{};
    Out first{};   ///< momentum, or Adam's mean
    Out second{};  ///< Adam's mean square

    constexpr Slots at(Index offset) const {
        const auto moved = [&](float* array) { return array == nullptr ? array : array + offset; };
        return {moved(value), moved(gradient), moved(first), moved(second)};
    }
};

/// The constants of one step of an optimiser. Kernels read them from the back end's memory, so that
/// a GPU can replay the same launches in every step. The alignment lets it load four at a time.
struct alignas(16) Update {
    enum class Kind {
        sgd,
        momentum,
        adam,
        none  ///< changes nothing, whatever the gradient is
    };

    Kind kind = Kind::sgd;
    float rate = 0;    ///< for Adam, divided by the first bias correction
    float scale = 1;   ///< multiplies the gradient, for clipping
    float decay = 0;   ///< decay * weight is added to the gradient
    float shrink = 1;  ///< multiplies the weight, for AdamW's decay
    float beta1 = 0;   ///< Adam's beta1, or the momentum
    float beta2 = 0;
    float gain1 = 0;            ///< 1 - beta1
    float gain2 = 0;            ///< 1 - beta2
    float root_correction = 1;  ///< 1 / sqrt(the second bias correction)
    float eps = 0;

    /// Whether the whole rule is value = fma(-rate, gradient, value).
    bool plain() const { return kind == Kind::sgd && scale == 1 && decay == 0; }
};

/// The update of `count` values of one parameter.
struct UpdateTask {
    Operand<const Update> rule{};
    Slots slots{};
    Index count = 0;
};

/// The state of a weight that gets no gradient decays into subnormals, which some CPUs handle a
/// hundred times more slowly. It becomes zero well before that.
GANGLION_EVERYWHERE inline float flush_state(float state) {
    return std::abs(state) < 0x1p-110F ? 0.0F : state;
}

template <Update::Kind Rule>
GANGLION_EVERYWHERE inline void update_one(const Update& rule, const Slots& slots, Index i) {
    float value = slots.value[i];
    float direction = slots.gradient[i] * rule.scale;
    direction = rule.decay == 0 ? direction : std::fma(rule.decay, value, direction);
    if constexpr (Rule == Update::Kind::momentum) {
        direction = slots.first[i] = flush_state(std::fma(rule.beta1, slots.first[i], direction));
    } else if constexpr (Rule == Update::Kind::adam) {
        const float mean =
            flush_state(std::fma(rule.beta1, slots.first[i], rule.gain1 * direction));
        const float square =
            flush_state(std::fma(rule.beta2, slots.second[i], rule.gain2 * direction * direction));
        slots.first[i] = mean;
        slots.second[i] = square;
        direction = mean / std::fma(std::sqrt(square), rule.root_correction, rule.eps);
        value *= rule.shrink;
    }
    slots.value[i] = std::fma(-rule.rate, direction, value);
}

/// The arguments are copies, so that the compiler knows that no store changes them.
GANGLION_EVERYWHERE inline void update_all(Update rule, Slots slots, Index count) {
    using Kind = Update::Kind;
    if (rule.kind == Kind::sgd) {
        for (Index i = 0; i < count; ++i) update_one<Kind::sgd>(rule, slots, i);
    } else if (rule.kind == Kind::momentum) {
        for (Index i = 0; i < count; ++i) update_one<Kind::momentum>(rule, slots, i);
    } else if (rule.kind == Kind::adam) {
        for (Index i = 0; i < count; ++i) update_one<Kind::adam>(rule, slots, i);
    }
}

}  // namespace ganglion
