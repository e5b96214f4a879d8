#pragma once

// The settings of a job. docs/job-file.md says what each one means.

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ganglion/model.hpp>
#include <ganglion/shape.hpp>

namespace ganglion {

using Path = std::filesystem::path;

/// Inputs and targets, each a file or "file.h5:/dataset". With no `y`, `x` is a file that has both.
struct DataFiles {
    Path x{};
    Path y{};
};

/// What one token of a plain text is.
enum class TextUnit { chars, bytes };

/// What to do with a missing input: throw an error, drop its sample, or use the mean of the
/// training samples. With `drop` or `mean`, a sample with a missing target is dropped.
enum class Missing { error, drop, mean };

/// The filter that resizes images. Both kinds smooth an image that shrinks, as Pillow does.
enum class ImageFilter { bilinear, bicubic };

struct DataOptions {
    DataFiles train{};
    DataFiles test{};
    double test_fraction = 0;
    float scale = 1;
    bool standardize = false;
    Index synthetic = 0;

    // These are for tables. A setting that is left empty is detected from the file.
    std::vector<std::string> label{};  ///< the columns of the targets; by default the last
    std::string id{};
    std::vector<std::string> ignore{};
    std::string delimiter{};
    std::string decimal{};
    std::optional<bool> header{};

    /// The names of the classes, in the order of the outputs. By default they come from the data.
    std::vector<std::string> classes{};

    DataFiles validation{};
    double validation_fraction = 0;
    std::optional<TextUnit> text{};  ///< if set, the files are plain text

    Missing missing = Missing::error;
    /// Columns of numeric codes to one-hot encode. A column of words always is.
    std::vector<std::string> categorical{};
    bool standardize_targets = false;
    /// The encoding of tables and texts that have no byte order mark. By default it is UTF-8.
    std::string encoding{};
    bool pack = false;  ///< fills each row of training data with several examples

    /// After `scale`, each channel becomes (x - mean) / std.
    std::vector<float> mean{};
    std::vector<float> std{};
    std::vector<Index> resize{};  ///< the shorter side of an image, or its rows and columns
    std::vector<Index> crop{};    ///< one or both sides of the centre that is then kept
    ImageFilter interpolation = ImageFilter::bilinear;
};

/// Where a network's initial weights come from. The seed also drives dropout and shuffling.
struct InitOptions {
    Index seed = 1;
    Path file{};
    std::vector<std::string> skip{};
    bool data = true;  ///< also take the scaling, columns and classes that `file` stores
};

enum class Optimizer { sgd, adam, adamw };
enum class Schedule { constant, cosine, step, linear };
/// Which parameters get weight decay. `matrices` leaves out the biases and the norms.
enum class Decay { all, matrices };
/// The validation score that picks the best step. A per-class score is averaged over the classes.
enum class Monitor { loss, accuracy, precision, recall, f1, iou, perplexity, mae, rmse, r2 };

/// How much the samples of each class count in the loss. By default they all count the same.
struct ClassWeights {
    std::vector<float> values{};  ///< in the order of the classes
    bool balanced = false;  ///< in place of `values`: inversely proportional to class frequency

    explicit operator bool() const { return balanced || !values.empty(); }
    bool operator==(const ClassWeights&) const = default;
};

/// Random changes to the training images. They depend only on the seed, the step and a sample's
/// place in the batch. Targets that are images move with their inputs.
struct Augment {
    bool flip = false;  ///< mirrors half of the samples along their last axis
    Index shift = 0;    ///< moves each by up to this many pixels along each axis

    /// In place of DataOptions::resize and `crop`, takes a part whose share of the area lies
    /// between these two.
    std::optional<std::array<double, 2>> resized_crop{};

    bool operator==(const Augment&) const = default;
};

struct TrainOptions {
    LossKind loss = LossKind::cross_entropy;
    Optimizer optimizer = Optimizer::sgd;
    float lr = 0.001F;
    float momentum = 0;
    std::array<double, 2> betas{0.9, 0.999};
    float eps = 1e-8F;
    std::optional<float> weight_decay{};  ///< 0.01 for adamw, otherwise 0
    std::optional<float> clip_norm{};
    Schedule schedule = Schedule::constant;
    float min_lr = 0;
    std::optional<Index> step_size{};
    double gamma = 0.1;
    Index warmup_steps = 0;
    std::optional<Index> schedule_steps{};  ///< by default, the length of the first fit
    Index batch = 64;
    Index sample_grain = 0;  ///< 0 for the default: 32, or more in bfloat16 with a batch over 256
    bool shuffle = true;
    Augment augment{};  ///< in a job file, it is a key of [data]
    Decay decay = Decay::all;
    std::optional<Index> ignore_class{};    ///< targets of this class do not count
    std::optional<Index> validate_every{};  ///< steps; by default each epoch
    ClassWeights class_weights{};
    float label_smoothing = 0;
    float huber_delta = 1;
    Monitor monitor = Monitor::loss;
    std::optional<Index> patience{};  ///< stop after this many validations with no improvement
};

enum class BackendKind { reference, openmp, cuda };
enum class Math { exact, fast };
enum class ConvSplit { automatic, rows, filters };
enum class DenseSplit { neurons, grid, automatic };

/// What carries the messages between GPUs. `automatic` is NCCL if that works, and otherwise MPI.
enum class GpuMessages { automatic, nccl, mpi };

/// How a network is executed. Only `math` can change a result: Math::fast computes dense layers
/// with cuBLAS in TF32, and so gives other bits.
struct RunOptions {
    BackendKind backend = BackendKind::openmp;
    Index threads = 0;  ///< 0: this rank's fair share of the cores that it may use
    std::string simd = "auto";
    ConvSplit conv_split = ConvSplit::automatic;
    Math math = Math::exact;
    Index replicas = 1;                       ///< a divisor of the rank count
    std::optional<double> stall_timeout{};    ///< seconds; by default 1800, and 0 is never
    std::optional<DenseSplit> dense_split{};  ///< by default `neurons`, or `automatic` on sequences
    Index microbatch = 0;    ///< the samples that a replica takes at a time; 0 for the default
    Index stages = 1;        ///< pipeline stages; replicas x stages must divide the rank count
    bool recompute = false;  ///< saves memory by recomputing activations in the backward pass
    GpuMessages gpu_messages = GpuMessages::automatic;
    bool spot_check = true;  ///< recomputes a few outputs of the products, to catch faulty hardware
};

/// A number of steps, or else of seconds. If both are zero, the event never happens.
struct Interval {
    Index steps = 0;
    double seconds = 0;
};

struct OutputOptions {
    Path dir{};  ///< the run folder; empty writes nothing
    Interval checkpoint_every{.seconds = 600};
    Index keep = 2;
    std::optional<Index> eval_every{};  ///< steps; by default each epoch
    std::vector<Index> trace_steps{};
    std::vector<std::string> trace_layers{};   ///< empty: all
    std::vector<std::string> trace_tensors{};  ///< empty: all
    Index digest_every = 500;                  ///< steps between digests of the state; 0 for none
};

/// How long to train, and what to write on the way.
struct FitOptions {
    std::optional<Index> epochs{};  ///< the total from step 0; 1 if `steps` is not set either
    std::optional<Index> steps{};
    OutputOptions output{};
    std::optional<double> time_limit{};  ///< seconds from the start of the process
    bool resume = false;                 ///< continue the run in `output.dir`
    Path from{};                         ///< continue another run's checkpoint
    std::optional<Index> stop_at{};
};

}  // namespace ganglion
