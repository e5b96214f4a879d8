#include "train/descent.hpp"

#include "comm/activity.hpp"
#include "data/array.hpp"
#include "train/optimizer.hpp"

namespace ganglion {

Descent::Descent(Engine& engine, const TrainOptions& options, std::unique_ptr<Loss> loss)
    : objective(engine, options.loss, std::move(loss)),
      batches(options.batch, options.shuffle, engine.init.seed),
      engine_(engine),
      options_(options) {
    if (options.clip_norm) clipping_.emplace(engine, *options.clip_norm);
    engine.for_each_trained([&](Parameter& parameter) {
        for (const Slot slot : {Slot::first, Slot::second}) parameter.release(slot);
        for (const Slot slot : state_slots(options)) parameter.reserve(slot);
    });
}

float Descent::run_passes(const Dataset& data, Index number, const Update* update, bool traced) {
    Activity::set_step(number);
    if (update == nullptr || engine_.replicas.size() > 1)
        engine_.for_each_trained([](Parameter& parameter) { parameter.reserve(Slot::gradient); });
    const std::span<const Index> samples = batches.of(number, data.size());
    for (const Index next : batches.after(samples)) {
        data.input_array().read_ahead(data.row(next));
        data.target_array().read_ahead(data.row(next));
    }
    return objective.descend(data, samples, {true, number, options_.sample_grain, update}, traced);
}

float Descent::step(const Dataset& data, Index number) {
    const Update rule = update_rule(options_, number);
    const float loss = run_passes(data, number, clipping_ ? nullptr : &rule, false);
    if (clipping_) apply_gradients(number);
    return loss;
}

float Descent::find_gradients(const Dataset& data, Index number) {
    return run_passes(data, number, nullptr, true);
}

void Descent::apply_gradients(Index number) {
    Update rule = update_rule(options_, number);
    if (clipping_) rule.scale = clipping_->scale();
    engine_.for_each_trained([&](Parameter& parameter) {
        parameter.update(rule);
        if (!clipping_ && engine_.replicas.size() == 1) parameter.release(Slot::gradient);
    });
}

}  // namespace ganglion
