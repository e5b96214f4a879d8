#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <ganglion/dataset.hpp>
#include <ganglion/loss.hpp>
#include <ganglion/network.hpp>

namespace ganglion {

class Training;

struct Score {
    double loss = 0;
    std::optional<double> accuracy{};    ///< from 0 to 1, where the targets are classes
    std::optional<double> perplexity{};  ///< e to the power of a sequence model's cross entropy
};

struct FitResult {
    bool finished = false;  ///< otherwise it stopped early, and can be resumed
    Index steps = 0;        ///< counted from the start of the run
    std::optional<float> loss{};
    std::optional<Score> test{};
    std::uint64_t digest = 0;
    Path checkpoint{};  ///< the newest one
    std::optional<Score> validation{};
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

    /// Trains on the next batch and returns its loss.
    float step(const Dataset& train);

    Score evaluate(const Dataset& data);

    void save(const Path& checkpoint);
    /// Continues from a checkpoint of the same model and options.
    void load(const Path& checkpoint);

    Index steps() const;
    std::span<const float> losses() const;

private:
    std::unique_ptr<Training> training_;
};

/// Collective. What `ganglion train` does.
FitResult run_job(const Context& context, const Job& job);

/// Asks the current or next fit to save and return. One rank is enough, and a signal handler may
/// call it.
void request_stop();

/// Makes USR1, USR2, TERM, INT, HUP and XCPU call request_stop().
void stop_on_signals();

}  // namespace ganglion
