#pragma once

/// Marks arithmetic that every back end compiles from the same text. nvcc also lets a kernel call
/// whatever is constexpr.
#ifdef __CUDACC__
#define GANGLION_EVERYWHERE __host__ __device__
#else
#define GANGLION_EVERYWHERE
#endif
