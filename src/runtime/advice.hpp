#pragma once

#include <optional>
#include <string>

#include <ganglion/options.hpp>

namespace ganglion {

/// If the replicas get uneven shares of a batch, returns advice on how to make them even.
std::optional<std::string> uneven_replicas(const TrainOptions& train, Index replicas);

}  // namespace ganglion
