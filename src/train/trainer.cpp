#include <ganglion/trainer.hpp>

#include "data/checks.hpp"
#include "hdf5/output_file.hpp"
#include "train/fit.hpp"
#include "train/run_output.hpp"
#include "train/scoring.hpp"

namespace ganglion {

Trainer::Trainer(Network& network, const TrainOptions& options, std::unique_ptr<Loss> loss)
    : training_(std::make_unique<Training>(network.engine(), options, std::move(loss))) {}

Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

FitResult Trainer::fit(const Dataset& train, const FitOptions& options) {
    return fit(Data{train}, options);
}

FitResult Trainer::fit(const Data& data, const FitOptions& options) {
    return ganglion::fit(*training_, data, options);
}

void Trainer::set_callbacks(Callbacks callbacks) { training_->callbacks = std::move(callbacks); }
void Trainer::keep_gradients(bool keep) { training_->keeps_gradients = keep; }

float Trainer::step(const Dataset& train) {
    // Only the batch is checked, so that a step's time does not grow with the dataset.
    const std::span<const Index> samples = training_->batches.of(steps() + 1, train.size());
    training_->evaluator.check(train.subset({samples.begin(), samples.end()}),
                               training_->options().augment);
    training_->describe_data(train);
    training_->step(train);
    return losses().back();
}

Score Trainer::evaluate(const Dataset& data) {
    training_->evaluator.check(data);
    return score(training_->evaluator, data, training_->options().batch).value_or(Score{});
}

void Trainer::save(const Path& checkpoint) {
    const Contents contents = training_->checkpoint();
    require_finite_state(training_->engine.ranks(), contents, steps());
    write_file(training_->engine.ranks(), checkpoint, contents);
}

void Trainer::load(const Path& checkpoint) {
    require_sound(training_->engine.ranks(), checkpoint);
    training_->restore(checkpoint);
}

Index Trainer::steps() const { return training_->steps(); }
std::span<const float> Trainer::losses() const { return training_->record.history.loss; }

}  // namespace ganglion
