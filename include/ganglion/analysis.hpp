#pragma once

// What the commands other than `train` do. docs/commands.md describes them.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <ganglion/trainer.hpp>

namespace ganglion {

struct DiffOptions {
    /// With either set, values are the same when |a - b| <= atol + rtol |b|; else bit for bit.
    std::optional<double> atol{};
    std::optional<double> rtol{};
    bool all = false;                 ///< go on after the first difference
    std::vector<std::string> only{};  ///< "activation", "fc1", "fc1/activation" or a whole path
};

/// Where two runs part.
struct Difference {
    Index step = 0;
    std::string layer{};  ///< empty for a tensor of no layer
    std::string tensor{};
    std::string path{};
    std::string problem{};  ///< a missing tensor, or another shape; then the rest is empty
    std::vector<Index> index{};
    std::optional<Index> sample{};  ///< its place in the batch
    std::optional<Index> neuron{};
    std::optional<Index> rank{};  ///< the owner, in the run with more ranks
    double a = 0;
    double b = 0;
    std::optional<Index> ulps{};
};

struct TensorDifferences {
    Index step = 0;
    std::string path{};
    std::string problem{};
    Index size = 0;
    Index different = 0;
    double maximum = 0;
    double rms = 0;
};

struct Comparison {
    std::optional<Difference> first{};
    std::vector<TensorDifferences> tensors{};  ///< those compared, in order of computation
    std::vector<std::string> notes{};          ///< likely causes, and what was left out
    std::vector<std::string> damaged{};        ///< tensors that fail their digests

    bool identical() const { return !first; }
};

/// Compares two checkpoints, traces or run folders. It needs no Context and little memory.
Comparison diff(const Path& a, const Path& b, const DiffOptions& options = {});

struct Verification {
    Comparison comparison{};  ///< on rank 0; empty when all is the same
    bool identical = true;
    Index steps = 0;
    Index tensors = 0;
    std::uint64_t digest = 0;
    std::string tolerance{};  ///< under `math = "fast"`: what counted as the same
};

/// Collective. Runs a job's first steps on one rank and on all, and compares every tensor.
Verification verify(const Context& context, const Job& job, Index steps = 10);

struct PredictOptions {
    Path out{};  ///< HDF5, or text if it ends in .csv
    std::string layer{};
    std::vector<Range> neurons{};
    RunOptions run{};
};

/// Collective. Reads data as a checkpoint's training data was read: a table's columns are matched
/// by name, its targets may be missing, and images are turned. `table` may give a delimiter, a
/// decimal mark and whether there is a header.
Dataset load_for_prediction(const Context& context, const Path& checkpoint, const DataFiles& files,
                            const DataOptions& table = {});

/// Collective. Writes a layer's outputs for data that has not been scaled: the checkpoint's
/// scaling is applied. Returns a score if the data has targets.
std::optional<Score> predict(const Context& context, const Path& checkpoint, const Dataset& data,
                             const PredictOptions& options);

/// Seconds are a step's mean on the slowest rank. Bytes are summed over the ranks.
struct LayerTimes {
    std::string name{};
    std::string type{};
    double forward_seconds = 0;
    double backward_seconds = 0;
    double comm_seconds = 0;
    Index bytes_sent = 0;
};

struct Benchmark {
    Index steps = 0;
    Index batch = 0;
    Index threads = 0;
    std::string target{};
    double step_seconds = 0;  ///< the median
    double mean_step_seconds = 0;
    double comm_fraction = 0;  ///< the mean over the ranks, waiting included
    Index bytes_sent_per_step = 0;
    Index peak_rank_bytes = 0;
    Index activation_bytes = 0;  ///< with their gradients and ghosts, on the rank that has most
    Index weights = 0;
    std::vector<LayerTimes> layers{};
};

/// Collective. Times whole training steps for about `seconds`, after a warm-up.
Benchmark bench(const Context& context, const Job& job, double seconds = 3);

/// What one rank holds, and what it does in a step.
struct RankPlan {
    std::vector<Range> neurons{};  ///< of each layer; or channels, or rows, as its `unit` says
    Index bytes = 0;               ///< an estimate of its peak memory
    double multiply_adds = 0;
    /// The values that it fetches, and the sums that it sends. Over all ranks, that is every
    /// message.
    Index traffic_bytes = 0;
};

struct LayerPlan {
    std::string name{};
    std::string unit{};    ///< "neurons", "channels" or "rows"
    Index busy_ranks = 0;  ///< in one replica
};

struct LaunchPlan {
    Index ranks = 0;
    Index replicas = 1;
    Index batch = 0;
    Index bytes_sent_per_step = 0;
    Index peak_rank_bytes = 0;
    double balance = 0;  ///< the mean of the ranks' multiply-adds, over the most
    std::vector<LayerPlan> layers{};
    std::vector<RankPlan> each_rank{};
};

/// What a job would need on some ranks. It needs no Context, allocates no weights and reads no
/// data.
LaunchPlan plan_launch(const Job& job, Index ranks);

/// Settings, as `--set` takes them, that would keep each of these rank counts busy.
std::vector<std::string> busy_settings(const Job& job, const std::vector<Index>& rank_counts);

/// Writes every rank's messages and work in one step, in order.
void write_schedule(const Job& job, Index ranks, const Path& file);

}  // namespace ganglion
