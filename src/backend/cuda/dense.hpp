#pragma once

// A dense layer's exact products. They apply an activation only if is_fused() accepts it.

#include "backend/cuda/cuda_backend.hpp"

namespace ganglion::gpu {

/// Up to this many samples, a layer is memory-bound, and a thread takes a leaf instead of a tile.
constexpr Index narrow_samples = 4;

/// The narrow forward kernel needs leaves that are a multiple of this long.
constexpr int narrow_terms = 32;

void narrow_forward(Device& device, const DenseForward& task);
/// Computes both gradients in one pass over the weights. The samples must fit in one leaf.
void narrow_backward(Device& device, const DenseBackward& task);

void wide_forward(Device& device, const DenseForward& task);
void wide_input_gradient(Device& device, const DenseBackward& task);
void wide_weight_gradient(Device& device, const DenseBackward& task);

}  // namespace ganglion::gpu
