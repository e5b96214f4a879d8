#include "train/learning_checks.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "data/tokens.hpp"
#include "job/learning_rate.hpp"

namespace ganglion {
namespace {

void check_sees_no_targets(const GraphNode& layer, const Dataset& train,
                           std::optional<Index> ignore_class) {
    if ((!layer.sequence.looks_ahead && !layer.centring.over_batch) ||
        !predicts_next_tokens(train, ignore_class))
        return;
    const std::string cause = "the layer sees the next tokens, which are the model's targets";
    if (layer.sequence.looks_ahead)
        throw SettingError(layer.key("causal"), "must be true, since otherwise " + cause);
    throw SettingError(
        layer.key("type"),
        fmt::format("is batch_norm, whose statistics cover all positions, so {}. Use "
                    "layer_norm or rms_norm, which are causal",
                    cause));
}

void check_keeps_its_input(const GraphNode& layer, Index columns) {
    if (layer.centring.values * (layer.centring.over_batch ? columns : 1) != 1) return;
    throw SettingError(
        layer.key("type"),
        fmt::format("is {}, but {}. A value less its own mean is 0, so the layer would give only "
                    "its bias, and nothing before it would learn. {}",
                    layer.type_name(),
                    layer.centring.over_batch ? "a batch has only one value of each channel"
                                              : "it normalises each value alone",
                    layer.centring.over_batch ? "Use a train.batch of 2 or more, or layer_norm"
                                              : "Give it more values to normalise, or remove it"));
}

}  // namespace

void check_model_can_learn(const Graph& model, const Dataset& train, const TrainOptions& options) {
    const Index batch = std::min(options.batch, train.size());
    for (const GraphNode& layer : model.layers) {
        if (model.positions() > 1 && model.layers.back().positions > 0)
            check_sees_no_targets(layer, train, options.ignore_class);
        check_keeps_its_input(layer, batch * layer.columns());
    }
}

void check_schedule_lasts(const TrainOptions& train, Index last_step) {
    const Index end = std::max(train.schedule_steps.value_or(last_step), train.warmup_steps);
    if (!decays_to_its_end(train.schedule) || train.min_lr > 0 || last_step <= end) return;
    throw SettingError(
        "train.schedule",
        fmt::format("is a {} that ends at step {}, so steps {} to {} would have a learning rate "
                    "of 0 and learn nothing. To train on, start a new run from these weights: set "
                    "train.init to the checkpoint and choose another folder, or in Python give fit "
                    "another schedule_steps. To plan a longer run, set train.schedule_steps at its "
                    "start",
                    train.schedule == Schedule::cosine ? "cosine" : "linear decay", end, end + 1,
                    last_step));
}

}  // namespace ganglion
