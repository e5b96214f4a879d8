#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include <ganglion/shape.hpp>

namespace ganglion {

/// The very bits that `count` additions of `term` to `sum` give, in far fewer steps.
///
/// Between two powers of two, float64 values are evenly spaced. There each addition after the
/// first, which settles how ties round, moves the sum by the same amount. So the sum can jump
/// almost to the next power of two.
inline double add_repeatedly(double sum, double term, Index count) {
    constexpr std::uint64_t sign_and_exponent = 0xFFF0'0000'0000'0000U;
    const auto power_of = [](double value) {
        return std::bit_cast<double>(std::bit_cast<std::uint64_t>(value) & sign_and_exponent);
    };
    while (count >= 8) {
        const double first = sum + term;
        const double second = first + term;
        sum = second + term;
        count -= 3;
        if (sum == second || !std::isfinite(sum)) return sum;
        const double power = power_of(sum);
        if (power == 0 || power_of(first) != power) continue;
        const double step = sum - second;
        const double edge = (step > 0) == (power > 0) ? 2 * power : power;
        const double jumps =
            std::min(std::floor((edge - sum) / step) - 2, static_cast<double>(count));
        if (jumps <= 0) continue;
        sum += jumps * step;
        count -= static_cast<Index>(jumps);
    }
    for (; count > 0; --count) sum += term;
    return sum;
}

}  // namespace ganglion
