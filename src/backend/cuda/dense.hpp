#pragma once

// A dense layer's exact products. They apply only an activation that `is_fused`.

#include "backend/cuda/cuda_backend.hpp"

namespace ganglion::gpu {

/// Up to this many samples, memory is the limit, and a thread takes a leaf instead of a tile.
constexpr Index narrow_samples = 4;

void narrow_forward(Device& device, const DenseForward& task);
/// Both gradients in one pass over the weights. The samples must be one leaf.
void narrow_backward(Device& device, const DenseBackward& task);

void wide_forward(Device& device, const DenseForward& task);
void wide_input_gradient(Device& device, const DenseBackward& task);
void wide_weight_gradient(Device& device, const DenseBackward& task);

}  // namespace ganglion::gpu
