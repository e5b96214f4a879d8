#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include <ganglion/dataset.hpp>
#include <ganglion/loss.hpp>
#include <ganglion/network.hpp>

namespace ganglion {

struct TrainerState;

/// How well a network does on some data. docs/scores.md says which targets have which scores.
struct Score {
    double loss = 0;
    std::optional<double> accuracy{};    ///< from 0 to 1, where the targets are classes
    std::optional<double> perplexity{};  ///< e to the power of a sequence model's cross entropy
    Index samples = 0;                   ///< that were scored
    Index count = 0;                     ///< of the samples, pixels or positions behind `accuracy`

    /// The counts by [true class][predicted class]. It is empty past 1,000 classes.
    std::vector<std::vector<Index>> confusion{};
    /// One value for each class, which is 0 where it is undefined. Only images have `iou`.
    std::vector<double> precision{}, recall{}, f1{}, iou{};
    /// Their means over the classes that occur among the targets or the predictions.
    std::optional<double> macro_precision{}, macro_recall{}, macro_f1{}, mean_iou{};

    /// For targets that are values, in their own units. Each is the mean over the targets.
    std::optional<double> mae{}, rmse{}, r2{};

    /// With Model::outputs, the score of each, under its `name`. The scores above are then those of
    /// the last layer, but for `loss`, which is the weighted sum.
    std::vector<Score> outputs{};
    std::string name{};
};

/// The step with the best validation score so far, by TrainOptions::monitor.
struct BestStep {
    Index step = 0;
    double score = 0;
    Path checkpoint{};            ///< best.h5, if the run folder has it
    std::optional<Score> test{};  ///< of this step, once a run that has its checkpoint is finished
};

struct FitResult {
    bool finished = false;  ///< otherwise it stopped early, and can be resumed
    Index steps = 0;        ///< counted from the start of the run
    std::optional<float> loss{};
    std::optional<Score> test{};  ///< of the last step that was scored, as `validation` is
    std::uint64_t digest = 0;
    Path checkpoint{};  ///< the newest one
    std::optional<Score> validation{};
    std::optional<BestStep> best{};
    /// If it is not finished: "signal", "time_limit", "stop_file" or "stop_at".
    std::string stopped_by{};
};

/// What a fit calls on every rank as it goes. They may make collective calls, such as
/// Layer::gradient, and request_stop() ends the fit. If one throws, every rank does.
struct Callbacks {
    std::function<void(Index step, float loss)> after_step{};
    /// `data` is "validation" or "test".
    std::function<void(Index step, std::string_view data, const Score& score)> after_evaluation{};
};

/// Trains a network, which must outlive it. Every call but steps() and losses() is collective,
/// and every rank must pass the same data.
class Trainer {
public:
    /// A `loss` of your own stands in place of `options.loss`.
    explicit Trainer(Network& network, const TrainOptions& options = {},
                     std::unique_ptr<Loss> loss = {});
    Trainer(Trainer&&) noexcept;
    Trainer& operator=(Trainer&&) noexcept;
    ~Trainer();

    FitResult fit(const Dataset& train, const FitOptions& options = {});
    FitResult fit(const Data& data, const FitOptions& options = {});

    /// Either all ranks have a given callback, or none has.
    void set_callbacks(Callbacks callbacks);
    /// Makes each step keep its gradients for Layer::gradient. It costs time, and changes no bit.
    void keep_gradients(bool keep = true);

    /// Trains on the next batch and returns its loss.
    float step(const Dataset& train);
    /// The same for a batch that is all of this data, in order, whatever `batch` and `shuffle` say.
    float step_on(const Dataset& batch);

    Score evaluate(const Dataset& data);

    /// Refuses to replace a file of the data or of a run folder.
    void save(const Path& checkpoint);
    /// Continues from a checkpoint of the same model and options.
    void load(const Path& checkpoint);

    Index steps() const;
    std::span<const float> losses() const;

    // The rest is for the library's own loops, which check their data once beforehand. It may
    // change between releases.

    /// Like step(), but a GPU may still be running the step when this returns. Until settle(),
    /// losses() may lack the last, and if that is not finite, it has not been reported. Such a loss
    /// changes no weight, and neither does the step after it.
    void start_step(const Dataset& train);
    void settle() { read_losses(0); }
    /// A step in two halves, between which every gradient can be read.
    void find_gradients(const Dataset& train);
    void apply_gradients();

    TrainerState& state() const { return *state_; }

private:
    float checked_step(const Dataset& train, std::span<const Index> samples);
    void start_step(const Dataset& train, std::span<const Index> samples);
    void run_step(const Dataset& train, std::span<const Index> samples, bool traced);
    /// Moves the losses of all but the last `left` steps into the history.
    void read_losses(Index left);

    std::unique_ptr<TrainerState> state_;
};

/// Collective. What `ganglion train` does.
FitResult run_job(const Context& context, const Job& job);

/// Asks the current or next fit to save and return. One rank is enough, and a signal handler may
/// call it.
void request_stop();

/// Makes USR1, USR2, TERM, INT, HUP and XCPU call request_stop().
void stop_on_signals();

}  // namespace ganglion
