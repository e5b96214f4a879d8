#include <fmt/format.h>
#include <ganglion/analysis.hpp>

#include "comm/stall_limit.hpp"
#include "data/checks.hpp"
#include "data/files.hpp"
#include "job/validate.hpp"
#include "layers/losses.hpp"
#include "partition/ghost_windows.hpp"
#include "store/checkpoint.hpp"
#include "store/run_folder.hpp"
#include "train/evaluator.hpp"
#include "train/prediction_files.hpp"

namespace ganglion {
namespace {

std::vector<Index> chosen_neurons(const GraphNode& layer, const std::vector<Range>& chosen) {
    const Range all{0, layer.output.size()};
    for (const Range run : chosen) {
        if (run.empty() || !all.contains(run)) {
            throw on_all_ranks(
                InputError(fmt::format("--neurons: layer {} has neurons 0 to {}, and not {}:{}",
                                       layer.name, all.end - 1, run.begin, run.end)));
        }
    }
    return indices_of(chosen.empty() ? Runs{all} : chosen);
}

/// Runs the data through the network, and gathers the outputs of the layer at `position` on rank 0.
void compute_predictions(Engine& engine, std::size_t position, const Predictions& wanted,
                         bool probabilities, const Predictions::Take& take) {
    Evaluator evaluator(engine, {}, nullptr, position);
    const auto [least, most] = std::minmax_element(wanted.neurons.begin(), wanted.neurons.end());
    const Range span{*least, *most + 1};
    evaluator.for_each_batch(wanted.data, 1, [&](std::span<const Index> samples) {
        PredictedRows rows{{samples.front(), samples.back() + 1}};
        const LossBatch outputs = evaluator.outputs(wanted.data, samples);
        if (wanted.classifier) rows.classes = predicted_classes(outputs);
        std::vector<float> shares(probabilities ? outputs.outputs.size() : 0);
        if (probabilities) softmax(outputs, shares);
        const std::vector<float> gathered =
            probabilities ? engine.collect(shares, span) : engine.collect(position, span, false);
        for (Index slot = 0; engine.ranks().rank() == 0 && slot < outputs.samples; ++slot) {
            for (const Index neuron : wanted.neurons)
                rows.values.push_back(gathered[slot * span.size() + neuron - span.begin]);
        }
        take(rows);
        return true;
    });
}

/// Runs the data through the network, and gives rank 0 the class of each pixel.
void classify_pixels(Engine& engine, const Dataset& data, const Predictions::Take& take) {
    const GraphNode& last = engine.graph().layers.back();
    const Index size = last.output.size();
    Evaluator evaluator(engine, {}, nullptr, last.position);
    evaluator.for_each_batch(data, 1, [&](std::span<const Index> samples) {
        PredictedRows rows{{samples.front(), samples.back() + 1}};
        evaluator.outputs(data, samples);
        const std::vector<float> outputs = engine.collect(last.position, {0, size}, false);
        for (Index first = 0; first < std::ssize(outputs); first += size) {
            const std::vector<Index> classes =
                largest_of_each(std::span(outputs).subspan(first, size), last.output.channels);
            rows.classes.insert(rows.classes.end(), classes.begin(), classes.end());
        }
        take(rows);
        return true;
    });
}

void write_outputs(Engine& engine, const RunRecord& record, const Dataset& data,
                   const PredictOptions& options) {
    const bool last = options.layer.empty();
    const std::size_t position =
        last ? engine.graph().layers.size() - 1 : engine.graph().find(options.layer);
    const GraphNode& layer = engine.graph().layers[position];
    const LossKind loss = record.job.train.loss;
    const bool softmax_of_all = loss == LossKind::cross_entropy && !record.data.pixel_classes;
    Predictions predictions{.data = data,
                            .names = record.data.names,
                            .layer = layer.name,
                            .neurons = chosen_neurons(layer, options.neurons),
                            .classifier = record.data.classes || softmax_of_all,
                            .final_outputs = last,
                            .logits = last && softmax_of_all,
                            .fast_math = engine.inexact()};
    if (options.neurons.empty()) predictions.shape = layer.output.extents();
    if (layer.positions > 0 && options.neurons.empty())
        predictions.shape = {layer.positions, layer.output.size()};
    predictions.positions = layer.positions;
    predictions.keep_shape = options.keep_shape;
    if (record.data.pixel_classes) {
        predictions.pixel_shape = engine.graph().output().extents();
        predictions.classify_pixels =
            std::bind_front(classify_pixels, std::ref(engine), std::cref(data));
    }
    predictions.compute = [&](bool probabilities, const Predictions::Take& take) {
        compute_predictions(engine, position, predictions, probabilities, take);
    };
    write_predictions(engine.ranks(), options.out, predictions);
}

/// A sequence model takes samples of any length for which it has positions.
void fit_length(Model& model, const Dataset& data) {
    const Graph graph = resolve(model, 1);
    if (graph.positions() == 0) return;
    if (const std::optional<Index> limit = graph.position_limit();
        limit && data.features() > *limit) {
        throw InputError(
            fmt::format("{}: sample {} has {} positions, but the model has learnt only {}",
                        data.input_array().name(), data.row(0), data.features(), *limit));
    }
    model.input = data.features();
}

}  // namespace

Dataset load_for_prediction(const Context& context, const Path& checkpoint, const DataFiles& files,
                            const DataOptions& table) {
    const Communicator& ranks = context.communicator();
    const Communicator node = ranks.node();
    Expectation expected{.options = table, .role = DataRole::prediction, .node = &node};
    ranks.agree([&] {
        validate(table);
        const StoredFile stored(checkpoint_in(checkpoint));
        stored.require_checkpoint();
        const Job job = stored.job();
        const DataRecord record = stored.data();
        expected.options.label = job.data.label;
        expected.options.id = job.data.id;
        expected.options.ignore = job.data.ignore;
        expected.names = record.names;
        expected.model = ModelInterface::of(resolve(job.model, 1), job.train);
        expected.options.text = job.data.text;
        expected.precise_inputs = !record.scaling.precise_mean.empty();
    });
    std::optional<Dataset> data;
    ranks.agree([&] { data = load_files(files, expected); });
    for (const std::string& note : data->notes()) context.say(note);
    return std::move(data).value();
}

std::optional<Score> predict(const Context& context, const Path& checkpoint, const Dataset& data,
                             const PredictOptions& options) {
    const Communicator& ranks = context.communicator();
    const StallLimit limit(ranks, options.run);
    Path file;
    ranks.agree([&] { file = checkpoint_in(checkpoint); });
    ranks.on_first_rank([&] { check_prediction_file(options); });
    require_sound(ranks, file);
    RunRecord record = read_record(ranks, file);
    const LossKind loss = record.job.train.loss;
    std::optional<Dataset> scored;
    ranks.agree([&] {
        fit_length(record.job.model, data);
        const ModelInterface model =
            ModelInterface::of(resolve(record.job.model, 1), record.job.train);
        check_inputs(data, model);
        if (loss != LossKind::custom) scored = with_whole_targets(data);
        if (scored) check_targets(*scored, model);
        if (scored && !counts_any_target(*scored, model)) scored.reset();
    });
    const Scaling& scaling = record.data.scaling;
    const Network network = read_network(context, file, record.job, options.run);
    write_outputs(network.engine(), record, data.scaled(scaling), options);
    if (!scored) return {};
    Evaluator evaluator(network.engine(), record.job.train, nullptr, network.layers().size() - 1);
    return evaluator.score(scored->scaled(scaling), 1, [] { return false; });
}

}  // namespace ganglion
