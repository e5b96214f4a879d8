#pragma once

/// Marks a function that is compiled for both host and GPU. Constexpr functions need no mark,
/// because nvcc lets kernels call them.
#ifdef __CUDACC__
#define GANGLION_EVERYWHERE __host__ __device__
#else
#define GANGLION_EVERYWHERE
#endif
