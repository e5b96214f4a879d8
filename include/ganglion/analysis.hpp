#pragma once

/// \file
/// The functions behind the commands `diff`, `verify`, `replay`, `bisect`, `predict`, `generate`,
/// `bench` and `plan`, which docs/commands.md describes.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <ganglion/network.hpp>
#include <ganglion/trainer.hpp>

namespace ganglion {

/// How diff() compares.
struct DiffOptions {
    /// If `atol` or `rtol` is set, two values count as equal when |a - b| <= atol + rtol |b|.
    /// Otherwise they must have the same bits.
    std::optional<double> atol{};
    std::optional<double> rtol{};
    bool all = false;  ///< go on after the first difference
    /// If not empty, compares only these: `activation`, `fc1`, `fc1/activation` or a whole path.
    std::vector<std::string> only{};
};

/// The first element at which two runs differ.
struct Difference {
    Index step = 0;
    std::string layer{};  ///< empty if the tensor belongs to no layer
    std::string tensor{};
    std::string path{};  ///< the tensor's path in the file
    /// A message if the tensor is missing or has another shape. The fields below are then unset.
    std::string problem{};
    std::vector<Index> index{};
    std::optional<Index> sample{};  ///< the sample's position in the batch
    std::optional<Index> neuron{};
    std::optional<Index> rank{};  ///< the rank that owned the element, in the run with more ranks
    double a = 0;                 ///< the value in the first run
    double b = 0;                 ///< the value in the second run
    std::optional<Index> ulps{};  ///< their distance in units in the last place, for floats
};

/// How much one tensor differs between two runs.
struct TensorDifferences {
    Index step = 0;
    std::string path{};
    std::string problem{};
    Index size = 0;       ///< the number of elements compared
    Index different = 0;  ///< how many of them differ
    double maximum = 0;   ///< the largest absolute difference
    double rms = 0;       ///< the root mean square of the differences
};

/// The result of diff().
struct Comparison {
    std::optional<Difference> first{};
    std::vector<TensorDifferences> tensors{};  ///< the tensors compared, in order of computation
    std::vector<std::string> notes{};          ///< likely causes, and what was left out
    std::vector<std::string> damaged{};        ///< tensors that do not match their stored digests
    bool has_steps = true;                     ///< true if Ganglion's runs wrote both sides
    /// Set if one run is longer than the other. They were then compared only up to this step.
    std::optional<Index> shared_steps{};

    bool identical() const { return !first; }
};

/// Compares two run folders, or two HDF5, NumPy or safetensors files. It needs no Context and
/// little memory.
Comparison diff(const Path& a, const Path& b, const DiffOptions& options = {});

/// The result of verify().
struct Verification {
    Comparison comparison{};  ///< filled on rank 0 only, and only if the runs differ
    bool identical = true;
    Index steps = 0;
    Index tensors = 0;         ///< the number of tensors compared
    std::uint64_t digest = 0;  ///< the digest of the parameters after the last step
    std::string tolerance{};   ///< the tolerance in words, if the job has `math = "fast"`
};

/// Collective. Runs a job's first steps on one rank and on all ranks, and compares every tensor.
Verification verify(const Context& context, const Job& job, Index steps = 10);

/// Which steps replay() computes, and how. A step's number stands for the state after it.
struct ReplayOptions {
    std::optional<Index> from{};  ///< it starts from the last checkpoint up to here; by default 0
    std::optional<Index> to{};    ///< by default the run's last step
    /// Keys of [run] and of [data], as `--set` takes them. The run's own layout is not used.
    std::vector<std::string> overrides{};
};

/// The result of replay(), which is the same on every rank.
struct Replay {
    Index from = 0;  ///< the step whose state it started from
    Index to = 0;
    std::optional<Index> first_step{};  ///< the first at which the run's record differs
    bool data_differs = false;          ///< from what the run read
    std::string cause{};                ///< a sentence, if a step differs
    std::optional<Difference> first{};  ///< the element, if it is known; `a` is the run's value
    std::optional<Index> confirmed_state{};  ///< the last step whose whole state was confirmed
    std::uint64_t state_digest = 0;          ///< of that state
    Index states = 0;                        ///< how many were confirmed
    std::string machine{};  ///< the host, the ranks and the back end that it ran on

    bool identical() const { return !first_step; }
};

/// Collective. Computes steps of a run folder or a checkpoint again, and compares each batch, loss
/// and digest with those that the run recorded. It writes nothing.
Replay replay(const Context& context, const Path& run, const ReplayOptions& options = {});

/// The result of bisect(), which is the same on every rank.
struct Bisection {
    std::optional<Index> first_step{};  ///< the first step after which the runs differ
    std::string cause{};                ///< a sentence
    std::optional<Difference> first{};  ///< the element, if one run has computed it wrongly
    Index shared_steps = 0;
    Index replays = 0;  ///< at most one of each run

    bool identical() const { return !first_step; }
};

/// Collective. Finds where two runs part, and why. `overrides` are keys of [run] for the replays.
Bisection bisect(const Context& context, const Path& a, const Path& b,
                 const std::vector<std::string>& overrides = {});

/// What predict() writes, and where.
struct PredictOptions {
    Path out{};                    ///< HDF5, unless it ends in .csv, .tsv or .npy
    std::string layer{};           ///< the layer whose outputs are written; by default the last
    std::vector<Range> neurons{};  ///< the neurons to write; by default all
    RunOptions run{};
    bool keep_shape = false;  ///< writes each sample in the layer's shape, and not as one row
    bool logprobs = false;    ///< writes what logprobs() gives, in place of a layer's outputs
    std::string output{};     ///< writes only this one of Model::outputs
};

/// Collective. Reads data in the way that a checkpoint's training data was read. A table's columns
/// are matched by name, its targets may be missing, and images with their channels last are
/// transposed. `table` may give a delimiter, a decimal mark and whether there is a header.
Dataset load_for_prediction(const Context& context, const Path& checkpoint, const DataFiles& files,
                            const DataOptions& table = {});

/// Collective. Writes a layer's outputs for the data. Pass the data unscaled, since the
/// checkpoint's scaling is applied here. Returns the score of the samples that have targets.
std::optional<Score> predict(const Context& context, const Path& checkpoint, const Dataset& data,
                             const PredictOptions& options);

/// Collective. For each sample of a sequence model, the log probability of each token after those
/// before it. That of the first token is 0.
std::vector<std::vector<float>> logprobs(Network& network, const Dataset& data);

/// The start of a sequence. Exactly one of its first three fields is not empty.
struct Prompt {
    std::vector<Index> tokens{};
    std::string text{};
    std::string messages{};            ///< a JSON list of objects with a `role` and a `content`
    std::string place = "the prompt";  ///< what an error calls it
};

/// What generate() continues, and how it chooses each token.
struct GenerateOptions {
    std::vector<Index> tokens{};  ///< the start of the sequence
    std::string prompt{};         ///< in place of `tokens`, for a model that has a tokenizer or was
                                  ///< trained on text
    Index count = 200;
    double temperature = 1;  ///< 0 always takes the likeliest token
    Index top_k = 0;         ///< if not 0, only this many of the likeliest tokens are drawn from
    Index seed = 1;
    /// The most tokens that the model sees at once. By default it is the number of learnt
    /// positions, and there is no limit if the model has none.
    std::optional<Index> window{};
    bool keep_logits = false;
    RunOptions run{};
    double top_p = 1;  ///< draws from the fewest of the likeliest tokens that have this probability
    Index samples = 1;                ///< for each prompt
    std::vector<std::string> stop{};  ///< a sequence ends once its new text has one of these
    bool chat = false;                ///< takes a prompt's text as a user's message
    bool logprobs = false;
    Index batch = 32;  ///< the most sequences that are under way at once; it changes no result
};

/// A result of generate(), which is the same on every rank.
struct Generated {
    std::vector<Index> tokens{};        ///< the new tokens
    std::optional<std::string> text{};  ///< their text, if the model can give it, up to any stop
    std::vector<std::vector<float>> logits{};  ///< each new token's logits, with `keep_logits`
    bool ended = false;                        ///< by one of Model::end_tokens, or by a stop
    /// If asked for: what logprobs() gives for each new token, whatever the temperature.
    std::vector<float> logprobs{};
    std::vector<Index> prompt_tokens{};
};

/// Collective. Continues a sequence until it has `count` new tokens or has ended. Its
/// logits have the bits that predict() gives. `model` is a checkpoint, a run folder or an imported
/// folder.
Generated generate(const Context& context, const Path& model, const GenerateOptions& options);

/// Collective. Continues many prompts, in place of the one in `options`, and returns `samples`
/// results for each in turn. A result depends only on its prompt, the options and its number among
/// those samples.
std::vector<Generated> generate(const Context& context, const Path& model,
                                const std::vector<Prompt>& prompts, const GenerateOptions& options);

/// One layer's share of a step. Times are means over the steps, on the slowest rank. Bytes are
/// summed over the ranks.
struct LayerTimes {
    std::string name{};
    std::string type{};
    double forward_seconds = 0;
    double backward_seconds = 0;
    double comm_seconds = 0;
    Index bytes_sent = 0;
};

/// What the threads of one rank can do in a second, as measured.
struct MachineLimits {
    double multiply_adds = 0;
    double bytes_read = 0;     ///< from memory
    double bytes_written = 0;  ///< each of which is first read, as a cache does
};

/// One instruction of rank 0's step.
struct InstructionTime {
    std::string part{};  ///< of the step, such as "forward of fc1"
    std::string name{};
    std::string details{};  ///< its settings, such as "then relu"
    double seconds = 0;     ///< the mean over the steps
    double multiply_adds = 0;
    double bytes_read = 0;  ///< and not written
    double bytes_written = 0;
};

/// The result of bench().
struct Benchmark {
    Index steps = 0;
    Index batch = 0;
    Index threads = 0;
    std::string target{};     ///< the instruction set or the GPU that the kernels ran on
    double step_seconds = 0;  ///< the median time of a step
    double mean_step_seconds = 0;
    double comm_fraction = 0;  ///< the ranks' mean share of time in messages and waiting
    Index bytes_sent_per_step = 0;
    Index peak_rank_bytes = 0;
    /// The most memory that any rank holds in activations, their gradients and their ghost copies.
    Index activation_bytes = 0;
    Index weights = 0;
    std::vector<LayerTimes> layers{};
    std::vector<InstructionTime> instructions{};  ///< only in a profile, and only on rank 0
    std::optional<MachineLimits> limits{};        ///< only in a profile of the `openmp` back end
};

/// Collective. Times whole training steps for about `seconds`, after a warm-up. For a `profile`, it
/// goes on to time each instruction for as long again.
Benchmark bench(const Context& context, const Job& job, double seconds = 3, bool profile = false);

/// What one rank holds, and what it does in a step.
struct RankPlan {
    /// The neurons that it computes in each layer, or the channels or rows, as LayerPlan::unit
    /// says.
    std::vector<Range> neurons{};
    Index bytes = 0;  ///< an estimate of its peak memory
    double multiply_adds = 0;
    /// The bytes of the values that it fetches and of the sums that it sends. The total over all
    /// ranks counts every message once.
    Index traffic_bytes = 0;
    /// In each fully connected layer, the inputs whose weights it holds. Empty for other layers.
    std::vector<Range> inputs{};
};

/// How one layer is split among the ranks.
struct LayerPlan {
    std::string name{};
    std::string unit{};    ///< "neurons", "channels" or "rows"
    Index busy_ranks = 0;  ///< how many ranks of its stage own a part of it
    /// For a dense layer with full connectivity: how many ranges of neurons (`rows`) and of inputs
    /// (`columns`) its weights are cut into. For other layers, both are 0.
    Extent grid{};
};

/// The time of a step on the nodes of GPUs that docs/clusters.md describes.
struct StepTime {
    double seconds = 0;
    double waiting = 0;  ///< the fraction of it in which a GPU waits for messages, on average
};

/// The result of plan_launch().
struct LaunchPlan {
    Index ranks = 0;
    Index replicas = 1;
    Index batch = 0;
    Index bytes_sent_per_step = 0;
    Index peak_rank_bytes = 0;
    double balance = 0;  ///< the mean of the ranks' multiply-adds, divided by the largest
    std::vector<LayerPlan> layers{};
    std::vector<RankPlan> each_rank{};
    std::string advice{};  ///< a faster setting that gives the same bits, if there is one
    std::vector<Index> stage_starts{0};  ///< the index in `layers` of each stage's first layer
    Index microbatch = 0;                ///< the samples that the first replica takes at a time
    std::optional<StepTime> time{};      ///< an estimate, if the job's back end is `cuda`
};

/// Works out what a job would need on `ranks` ranks. It needs no Context, allocates no weights and
/// reads no data. `node_ranks` is as in LayoutLimits.
LaunchPlan plan_launch(const Job& job, Index ranks, Index node_ranks = 0);

/// Simulates a step on GPUs from the programs of all ranks, in which each message waits for its
/// peer. The estimate of plan_launch() looks at one rank of each stage, and is much quicker.
StepTime simulate_step(const Job& job, Index ranks, Index node_ranks = 0);

/// The constraints on the search of best_layouts().
struct LayoutLimits {
    /// The most memory that a rank may need. 0 is no limit on CPUs, and an H100's on GPUs.
    Index rank_bytes = 0;
    Index node_ranks = 0;  ///< how many ranks share a node; 0 for 64 cores or 8 GPUs
    Index count = 5;       ///< the most layouts to return
};

/// A way to run a job, and what one of its steps would cost.
struct LayoutEstimate {
    RunOptions run{};
    std::vector<std::string> settings{};  ///< the `--set` arguments that give `run`
    double seconds = 0;                   ///< a step's time on a cluster of docs/clusters.md
    double bubble = 0;  ///< the fraction of a step in which a stage is idle, on average
    /// The peak memory of a rank. Without LayoutLimits::rank_bytes, only the first rank of each
    /// stage is examined.
    Index rank_bytes = 0;
    Index traffic_bytes = 0;  ///< the largest RankPlan::traffic_bytes of any stage's first rank
    double waiting = 0;  ///< the fraction of a step spent waiting for messages, the bubble included
};

/// Searches the replicas, stages, microbatches and splits of layers, none of which changes a bit,
/// and returns the fastest first. Throws an InputError if none fits in memory.
std::vector<LayoutEstimate> best_layouts(const Job& job, Index ranks,
                                         const LayoutLimits& limits = {});

/// Settings, as `--set` takes them, that would keep each of these rank counts busy.
std::vector<std::string> busy_settings(const Job& job, const std::vector<Index>& rank_counts);

/// The program of one rank's training step, as text with an instruction on each line.
std::string program_text(const Job& job, Index ranks, Index rank = 0);

/// Writes a text file that lists each rank's messages and work in one step, in order.
void write_schedule(const Job& job, Index ranks, const Path& file);

}  // namespace ganglion
