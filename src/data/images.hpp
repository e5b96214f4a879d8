#pragma once

#include "data/files.hpp"

namespace ganglion {

/// Moves the channels of inputs and targets to the front where the model's shapes show that they
/// are last. Refuses targets whose axes would not line up with an image that the model gives out.
Arrays orient_images(Arrays arrays, const ModelInterface& model);

}  // namespace ganglion
