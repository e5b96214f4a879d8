// A token's log probability is minus its cross entropy, so it comes from the very instructions
// that compute a training step's loss.

#include "predict/logprobs.hpp"

#include <fmt/format.h>
#include <ganglion/analysis.hpp>
#include <ganglion/float_mode.hpp>

#include "comm/stall_limit.hpp"
#include "data/examples.hpp"
#include "scores/evaluator.hpp"

namespace ganglion {
namespace {

void compute_logprobs(Engine& engine, const Dataset& data, const Predictions::Take& take) {
    Evaluator evaluator(engine, {}, nullptr, engine.graph().layers.size() - 1);
    evaluator.check(data);
    evaluator.for_each_batch(data, 1, [&](std::span<const Index> samples) {
        evaluator.run_loss(data, samples);
        const std::vector<float> losses = engine.sample_losses();
        const Index positions = std::ssize(losses) / std::ssize(samples);
        PredictedRows rows{{samples.front(), samples.back() + 1}};
        for (Index slot = 0; slot < std::ssize(samples); ++slot) {
            rows.values.push_back(0);
            for (Index i = 0; i + 1 < examples_of(data)->length(data.row(samples[slot])); ++i)
                rows.values.push_back(0 - losses[slot * positions + i]);
        }
        take(rows);
        return true;
    });
}

}  // namespace

void check_language_model(const Graph& graph, const std::string& name, std::string_view purpose) {
    if (ModelInterface::of(graph, {}).vocabulary == 0)
        throw InputError(
            fmt::format("{} cannot {}, since its model has no embedding of tokens", name, purpose));
    if (!graph.takes_any_length || graph.layers.back().positions == 0 ||
        !graph.model.outputs.empty())
        throw InputError(
            fmt::format("{} cannot {}, since its model does not give just the next token at each "
                        "of any number of positions",
                        name, purpose));
    for (const GraphNode& layer : graph.layers) {
        if (layer.sequence.looks_ahead)
            throw InputError(fmt::format("{} cannot {}, since layer {} is not causal", name,
                                         purpose, layer.name));
    }
}

std::vector<Index> starts_of(const Dataset& examples) {
    if (examples.input_array().about().is_packed)
        throw InputError(examples.input_array().name() +
                         " is packed; give the examples as they were before that");
    std::vector<Index> starts{0};
    for (Index sample = 0; sample < examples.size(); ++sample)
        starts.push_back(starts.back() + examples_of(examples)->length(examples.row(sample)));
    return starts;
}

Predictions logprobs_of(Engine& engine, const Dataset& examples) {
    return {
        .data = examples,
        .names = {},
        .layer = engine.graph().layers.back().name,
        .neurons = {0},
        .fast_math = engine.inexact(),
        .compute = [&](bool /*probabilities*/,
                       const Predictions::Take& take) { compute_logprobs(engine, examples, take); },
        .positions = engine.graph().positions(),
        .starts = starts_of(examples),
        .logprobs = true,
        .of_tokens = true};
}

std::vector<std::vector<float>> logprobs(Network& network, const Dataset& data) {
    const StandardFloatMode mode;
    Engine& engine = network.engine();
    const StallLimit limit(engine.ranks(), engine.options());
    engine.ranks().agree([&] {
        check_language_model(engine.graph(), "the network", "give log probabilities");
        if (has_examples(data)) starts_of(data);
    });
    const Dataset examples = as_plain_examples(data);
    const Predictions wanted = logprobs_of(engine, examples);
    std::vector<std::vector<float>> lists;
    wanted.compute(false, [&](const PredictedRows& rows) {
        auto next = rows.values.begin();
        for (Index sample = rows.samples.begin; sample < rows.samples.end; ++sample) {
            lists.emplace_back(next, next + wanted.length_of(sample));
            next += wanted.length_of(sample);
        }
    });
    return lists;
}

}  // namespace ganglion
