#pragma once

#include <cstdint>

namespace ganglion {

/// Consecutive tokens of a step that see only each other: an example, or some padding. In
/// generation they go on from earlier tokens, whose keys are in a cache. Kernels get an array that
/// has the Sequence of each token, and so no result depends on where in the batch an example lies.
struct Sequence {
    std::int32_t first_token = 0;     ///< among the tokens of the microbatch
    std::int32_t length = 0;          ///< in this step
    std::int32_t first_position = 0;  ///< of that first token, in its example
    std::int32_t first_key = 0;       ///< the column of the keys that has position 0

    constexpr std::int32_t end_token() const { return first_token + length; }
    constexpr std::int64_t position_of(std::int64_t token) const {
        return first_position + token - first_token;
    }
};

}  // namespace ganglion
