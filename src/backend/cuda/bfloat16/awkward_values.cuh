#pragma once

#include "backend/random.hpp"
#include "backend/tensor_core.hpp"

namespace ganglion::gpu {

/// The factors of a trial. Their sums show any change in the order or the width of the additions,
/// even after they have been rounded to bfloat16.
///
/// Each line has a size of its own: near 1, small enough for subnormal sums, subnormal, or large.
/// In every 8 terms, the first two are up to 2^12 times that size. They are equal on the left and
/// opposite on the right, so they cancel, and what the others lose beside them becomes visible.
struct AwkwardValues {
    RandomStream stream;
    bool is_right;
    bool has_large_lines = true;

    __device__ Bfloat16 operator()(Index line, Index term) const {
        const auto of_line = stream.block(line, 0, 0);
        const bool is_paired = term % 8 < 2;
        const auto own = stream.block(line, is_paired ? term / 2 * 2 : term, 1);
        const unsigned kind = of_line[0] % (has_large_lines ? 6 : 5);
        const int size = kind < 3 ? 0 : kind == 3 ? -65 : kind == 4 ? -129 : 30;
        const unsigned boost = is_paired ? of_line[1] % 2 * 4 + 8 : 0;
        const bool is_negative = (own[0] % 2 == 1) != (is_paired && is_right && term % 2 == 1);
        const double value = (128 + own[1] % 128) * power_of_two(size + static_cast<int>(boost) -
                                                                 static_cast<int>(own[2] % 4) - 7);
        return Bfloat16::nearest(
            own[3] % 16 == 0 ? 0 : static_cast<float>(is_negative ? -value : value));
    }
};

}  // namespace ganglion::gpu
