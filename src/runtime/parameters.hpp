#pragma once

// A rank's share of a network's parameters, and of an optimiser's state for them.

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "base/digest.hpp"
#include "program/parameter_layout.hpp"

namespace ganglion {

/// A rank's rows of one parameter. The functions that take an `array` work on any array of this
/// layout: the values, or one replica's gradient. If the values are in bfloat16, writing rounds
/// them.
class Parameter : public ParameterLayout {
public:
    /// The values are [rows][this rank's columns].
    using Chunk = std::function<void(Range rows, std::span<float> values)>;

    Parameter(const ParameterLayout& layout, Backend& backend)
        : ParameterLayout(layout), backend_(&backend), values_(backend.allocate(floats())) {}

    float* values() const { return values_.get(); }

    /// Shows `take` some of this rank's rows, a few MiB at a time.
    void read(const float* array, Range wanted, const Chunk& take) const;
    /// Has `give` fill all of this rank's rows, a few MiB at a time.
    void write(float* array, const Chunk& give) const;

    /// The same for a shard.
    void write_shard(float* shard, const Chunk& give) const;
    /// Gives the parameter its first values.
    void initialise(std::uint64_t seed) const;

    /// Runs the tasks that copy some rows, as a Chunk has them, to a place in the back end's
    /// memory.
    using Gather = std::function<void(float* plain_rows)>;
    /// Goes through the rows that this rank writes to files, of the values or else of a shard.
    void for_each_saved(std::optional<const float*> shard,
                        const std::function<void(Range rows, const Gather&)>& body) const;
    /// Shows `take` those rows.
    void read_saved(std::optional<const float*> shard, const Chunk& take) const;

    /// This rank's part of the digest of the values, or else of a shard. The back end computes it.
    Digest digest(std::optional<const float*> shard = {}) const;

private:
    using Blocks = std::span<const MatrixBlock>;

    std::vector<Range> chunks_of(Range wanted) const;
    std::vector<Range> shard_chunks(Range wanted) const;
    void gather(StoredOut array, Blocks stored, Range chunk, float* plain_rows) const;
    void write_chunks(StoredOut array, Blocks stored, std::span<const Range> chunks,
                      const Chunk& give) const;

    Backend* backend_;
    Buffer values_;
};

/// A parameter's values, or else an array of which this rank has a shard.
struct SavedArray {
    std::string path;  ///< in a checkpoint
    const Parameter* parameter;
    std::optional<float*> shard;
};

/// All parameters of a network on one rank, in job order.
class ParameterStore {
public:
    /// The parameters start as zeros.
    ParameterStore(std::span<const ParameterLayout> layouts, Backend& backend);

    auto begin() const { return parameters_.begin(); }
    auto end() const { return parameters_.end(); }
    const Parameter& operator[](std::size_t index) const { return parameters_[index]; }
    std::span<const Parameter> of_layer(std::size_t position) const {
        return ganglion::of_layer(std::span(parameters_), position);
    }

private:
    std::vector<Parameter> parameters_;
};

/// This rank's shards of what an optimiser remembers between steps. It belongs to a trainer, so
/// that two trainers of one network do not disturb each other.
class OptimizerState {
public:
    /// The state starts as zeros.
    OptimizerState(const ParameterStore& parameters, Backend& backend, const TrainOptions& train);

    /// A number that no other OptimizerState of this process has. An address could be reused.
    Index serial() const { return serial_; }
    const std::vector<std::string>& names() const { return names_; }
    /// `which` is a position in names(). The result is null if there is no such array.
    float* array(const ParameterLayout& parameter, std::size_t which) const {
        const std::vector<Buffer>& own = arrays_[parameter.index];
        return which < own.size() ? own[which].get() : nullptr;
    }

private:
    static inline std::atomic<Index> made = 0;

    Index serial_ = ++made;
    std::vector<std::string> names_;
    std::vector<std::vector<Buffer>> arrays_;
};

/// A run's state: each parameter's values, and the optimiser's arrays if there is an optimiser.
std::vector<SavedArray> state_arrays(const ParameterStore& parameters,
                                     const OptimizerState* optimizer);

/// Whether a checkpoint's tensor lies in one of the groups that hold those arrays.
inline bool is_in_state(const std::string& path) {
    return path.starts_with("/layers/") || path.starts_with("/optimizer/");
}

/// The digest of a state is the sum of each array's digest times this odd number.
inline Digest weight_in_state(const std::string& path) { return digest_of<char>(path) | 1U; }

}  // namespace ganglion
