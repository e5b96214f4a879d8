#include <ganglion/float_mode.hpp>
#include <ganglion/trainer.hpp>

#include "data/checks.hpp"
#include "train/fit.hpp"
#include "train/learning_checks.hpp"
#include "train/scoring.hpp"

namespace ganglion {

Trainer::Trainer(Network& network, const TrainOptions& options, std::unique_ptr<Loss> loss) {
    const StandardFloatMode mode;
    training_ = std::make_unique<Training>(network.engine(), options, std::move(loss));
}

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
    const StandardFloatMode mode;
    // Only the batch is checked, so that a step's time does not grow with the dataset.
    const std::span<const Index> samples = training_->batches.of(steps() + 1, train.size());
    training_->evaluator.check(train.subset({samples.begin(), samples.end()}),
                               training_->options().augment);
    training_->engine.ranks().agree([&] {
        if (steps() == 0)
            check_model_can_learn(training_->engine.graph(), train, training_->options());
        check_schedule_lasts(training_->options(), steps() + 1);
    });
    training_->describe_data(train);
    training_->step(train);
    return losses().back();
}

Score Trainer::evaluate(const Dataset& data) {
    const StandardFloatMode mode;
    training_->evaluator.check(data);
    return score(training_->evaluator, data, training_->options().batch).value_or(Score{});
}

void Trainer::save(const Path& checkpoint) {
    const StandardFloatMode mode;
    training_->save(checkpoint);
}

void Trainer::load(const Path& checkpoint) {
    const StandardFloatMode mode;
    require_sound(training_->engine.ranks(), checkpoint);
    training_->restore(checkpoint);
}

Index Trainer::steps() const { return training_->steps(); }
std::span<const float> Trainer::losses() const { return training_->record.history.loss; }

}  // namespace ganglion
