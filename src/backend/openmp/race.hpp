#pragma once

#include <array>
#include <chrono>
#include <limits>

#include <ganglion/shape.hpp>

namespace ganglion {

/// Finds the faster of two ways to do some work that recurs, by timing them. Both must give the
/// same bits.
class Race {
public:
    /// Calls one of the two. The time of each is taken to be in proportion to `size`.
    template <class First, class Second>
    void run(Index size, First first, Second second) {
        const bool takes_first = is_first_next();
        const auto start = std::chrono::steady_clock::now();
        takes_first ? first() : second();
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        note(takes_first, time.count() / static_cast<double>(size));
    }

    bool is_first_next() const {
        // The very first call also pays for new memory, so that way has a second try.
        if (calls_ < 3) return calls_ != 1;
        // The slower way is tried now and then, since the data change.
        return (times_[1] < times_[0]) != (calls_ % 64 == 0);
    }

    void note(bool is_first, double time) {
        // A call that was interrupted counts for little.
        times_[is_first ? 1 : 0] = std::min(time, 1.05 * times_[is_first ? 1 : 0]);
        ++calls_;
    }

private:
    static constexpr double unknown = std::numeric_limits<double>::infinity();

    std::array<double, 2> times_{unknown, unknown};  ///< of the second way and the first
    Index calls_ = 0;
};

}  // namespace ganglion
