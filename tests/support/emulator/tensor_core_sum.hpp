#pragma once

#include <array>

#include "backend/tensor_core.hpp"
#include "tests/support/emulator/emulator.hpp"

namespace emulator {

/// The 16 terms of one row, or one column, of an instruction.
using Terms = std::array<float, ganglion::instruction_terms>;

/// One output of a tensor core of the emulated generation. An A100 adds 8 products at a time, and
/// keeps one bit less of each.
inline float tensor_core_sum(float sum, const Terms& left, const Terms& right) {
    const auto from = [&](int first) {
        return [&, first](int k) {
            return ganglion::FactorPair{left[first + k], right[first + k]};
        };
    };
    if (settings().generation > 8) return ganglion::add_by_instruction(sum, 16, from(0));
    return ganglion::add_by_instruction<24>(ganglion::add_by_instruction<24>(sum, 8, from(0)), 8,
                                            from(8));
}

}  // namespace emulator
