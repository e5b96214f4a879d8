// The back end's kernels for bfloat16, as C++.

#include "backend/cuda/bfloat16/attention.cu"
#include "backend/cuda/bfloat16/factors.cu"
#include "backend/cuda/bfloat16/plain_attention.cu"
#include "backend/cuda/bfloat16/plain_product.cu"
#include "backend/cuda/bfloat16/tiled_product.cu"
