#pragma once

#include <cfenv>
#include <limits>

#include <ganglion/float_mode.hpp>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace ganglion::testing {

/// Leaves this thread as a careless library might: it rounds upward, and flushes subnormals.
inline void spoil_float_mode() {
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
    __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1U << 24U);
#endif
}

inline bool float_mode_is_spoilt() {
    const volatile float least = std::numeric_limits<float>::min();
    return std::fegetround() == FE_UPWARD && least / 2 == 0;
}

}  // namespace ganglion::testing
