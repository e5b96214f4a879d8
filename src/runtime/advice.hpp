#pragma once

#include <optional>
#include <string>

#include <ganglion/options.hpp>

namespace ganglion {

/// Says what would share a batch evenly among the replicas, if they do not already.
std::optional<std::string> uneven_replicas(const TrainOptions& train, Index replicas);

}  // namespace ganglion
