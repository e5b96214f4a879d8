#pragma once

// The file in which a run keeps what no step changes: its frozen weights, and the record of its
// pretrained model. Its checkpoints link to it. The name holds a digest of the content, so that a
// checkpoint can never take another run's weights for its own.

#include "hdf5/input_file.hpp"
#include "runtime/engine.hpp"

namespace ganglion {

/// Where checkpoints and imported weights have Engine::pretrained().
constexpr const char* pretrained_path = "/run/pretrained";

/// Empty if the file has none.
std::string pretrained_in(const InputFile& file);

/// False for a frozen batch norm's running statistics, which may still be updated.
bool is_frozen(const ParameterLayout& parameter);

/// Collective. "frozen-DIGEST.h5"
std::string frozen_file_name(const Engine& engine);
Contents frozen_contents(const Engine& engine);
/// Collective.
bool is_sound_frozen_file(const Communicator& ranks, const Path& file);

}  // namespace ganglion
