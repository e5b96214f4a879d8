#pragma once

// Build one target for each set of vector registers. The SSE targets have no fused multiply-add,
// and the tiles need vectors of a known size, which rules out SVE and RVV.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
