#pragma once

// What checkpoints and traces have in common. docs/files.md describes the format.

#include <ganglion/dataset.hpp>
#include <ganglion/error.hpp>

#include "hdf5/input_file.hpp"
#include "runtime/engine.hpp"

namespace ganglion {

constexpr Index format_version = 1;
constexpr std::string_view checkpoint_format = "ganglion-checkpoint";
constexpr std::string_view trace_format = "ganglion-trace";

/// What a file records about the run's data.
struct DataRecord {
    std::optional<Digest> digest{};
    std::optional<Digest> test_digest{};
    bool classes = false;
    Scaling scaling{};
    DataNames names{};
    bool pixel_classes = false;
    std::optional<Digest> validation_digest{};
    std::vector<double> fill{};  ///< as in Preparation
    TargetScaling target_scaling{};
    std::vector<float> class_weights{};  ///< those that "balanced" stands for
};

/// The root's attributes, /job, /run and the attributes of /data.
Contents common_contents(const Engine& engine, std::string_view format, const Job& job,
                         const DataRecord& data, Index step);

/// Adds the tensors of /data, which only a checkpoint has.
void store_preparation(Contents& contents, const Communicator& ranks, const DataRecord& data);

/// Where a rank's columns of some rows lie in a parameter's tensor.
Slab slab_of(const Parameter& parameter, Range rows);

/// A parameter's values, or else the array of which this rank has a shard.
Entry parameter_entry(std::string path, const Parameter& parameter,
                      std::optional<const float*> shard = {});

/// "/layers/NAME/TENSOR"
std::string layer_path(const GraphNode& layer, std::string_view tensor);

/// The error for an undamaged file of another kind, from a newer release, or without its frozen
/// weights.
class ForeignFile : public InputError {
public:
    using InputError::InputError;
};

/// Whether a file says that it is a checkpoint or a trace.
bool is_stored_file(const Path& path);

/// A checkpoint or a trace, open on one rank.
class StoredFile : public InputFile {
public:
    explicit StoredFile(const Path& path);

    bool is_checkpoint() const { return format == checkpoint_format; }
    void require_checkpoint() const;
    Job job() const;
    /// In job order. Unlike job(), it works where a layer's type is not registered.
    std::vector<std::string> layer_names() const;
    DataRecord data() const;

    std::string format;
    Index version = 0;
    Index arithmetic = 0;
    Index step = 0;
};

/// Collective; the ranks share the reading. Returns the paths of the tensors that fail their
/// digests.
std::vector<std::string> damaged_tensors(const Communicator& ranks, const Path& file);

}  // namespace ganglion
