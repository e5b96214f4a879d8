#include "train/optimizer.hpp"

#include <ganglion/math.hpp>

namespace ganglion {
namespace {

float weight_decay_of(const TrainOptions& train) {
    return train.weight_decay.value_or(train.optimizer == Optimizer::adamw ? 0.01F : 0);
}

}  // namespace

Update update_rule(const TrainOptions& train, Index step, const LayerOptions& layer) {
    const float rate = learning_rate(train, step) * layer.lr_scale;
    const float decay = layer.weight_decay.value_or(weight_decay_of(train));
    if (train.optimizer == Optimizer::sgd) {
        return {.kind = train.momentum == 0 ? Update::Kind::sgd : Update::Kind::momentum,
                .rate = rate,
                .decay = decay,
                .beta1 = train.momentum};
    }
    const auto [beta1, beta2] = train.betas;
    const bool decoupled = train.optimizer == Optimizer::adamw;
    return {.kind = Update::Kind::adam,
            .rate = static_cast<float>(rate / (1 - math::power(beta1, step))),
            .decay = decoupled ? 0 : decay,
            .shrink = decoupled ? static_cast<float>(1 - double{rate} * decay) : 1,
            .beta1 = static_cast<float>(beta1),
            .beta2 = static_cast<float>(beta2),
            .gain1 = static_cast<float>(1 - beta1),
            .gain2 = static_cast<float>(1 - beta2),
            .root_correction = static_cast<float>(1 / std::sqrt(1 - math::power(beta2, step))),
            .eps = train.eps};
}

std::vector<Update> update_rules(const TrainOptions& train, Index step,
                                 const ParameterStore& parameters) {
    const Update usual = update_rule(train, step);
    std::vector<Update> rules;
    for (const Parameter& parameter : parameters) {
        const LayerOptions& own = parameter.layer->options();
        Update& rule = rules.emplace_back(
            own.lr_scale != 1 || own.weight_decay ? update_rule(train, step, own) : usual);
        const bool is_matrix = parameter.layer->weights.are_random && parameter.name() != "bias";
        if (train.decay == Decay::all || is_matrix) continue;
        rule.decay = 0;
        rule.shrink = 1;
    }
    return rules;
}

TrainOptions resolved(TrainOptions train, const Model& model) {
    train.weight_decay = weight_decay_of(train);
    return with_sample_grain(train, model);
}

}  // namespace ganglion
