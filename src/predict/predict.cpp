#include <fmt/format.h>
#include <ganglion/analysis.hpp>
#include <ganglion/float_mode.hpp>
#include <ganglion/math.hpp>

#include "comm/stall_limit.hpp"
#include "data/checks.hpp"
#include "data/data_files.hpp"
#include "data/examples.hpp"
#include "data/files.hpp"
#include "data/gaps.hpp"
#include "data/scaling.hpp"
#include "job/job_paths.hpp"
#include "job/validate.hpp"
#include "layers/losses.hpp"
#include "partition/ghost_windows.hpp"
#include "predict/logprobs.hpp"
#include "predict/predict.hpp"
#include "scores/objective.hpp"
#include "scores/scoring.hpp"
#include "store/checkpoint.hpp"
#include "store/run_folder.hpp"
#include "store/stored_model.hpp"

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

/// A sample with a missing input gets no prediction, under `data.missing = "drop"`.
void blank_out_gaps(const RunRecord& record, const Dataset& data, PredictedRows& rows) {
    const auto blank = [&](auto& list, Index slot, auto nothing) {
        const Index each = std::ssize(list) / rows.samples.size();
        std::fill_n(list.begin() + slot * each, each, nothing);
    };
    for (Index slot = 0; record.job.data.missing == Missing::drop && slot < rows.samples.size();
         ++slot) {
        if (!lacks_an_input(data, rows.samples.begin + slot)) continue;
        blank(rows.values, slot, NAN);
        blank(rows.classes, slot, -1);
    }
}

/// Keeps only the columns of a batch that hold a token of an example. `width` values belong to
/// each.
template <class Value>
void drop_padding(const Predictions& wanted, Range samples, Index width,
                  std::vector<Value>& values) {
    if (wanted.starts.empty() || values.empty()) return;
    const Index each = std::ssize(values) / samples.size();
    std::vector<Value> kept;
    for (Index slot = 0; slot < samples.size(); ++slot)
        std::copy_n(&values[slot * each], wanted.length_of(samples.begin + slot) * width,
                    std::back_inserter(kept));
    values = std::move(kept);
}

/// Runs the data through the network, and gathers the outputs of the layer at `position` on rank 0.
void compute_predictions(Engine& engine, const RunRecord& record, std::size_t position,
                         const Predictions& wanted, bool probabilities,
                         const Predictions::Take& take) {
    Evaluator evaluator(engine, record.job.train, nullptr, position, wanted.output);
    const bool is_bce = evaluator.model().loss == LossKind::bce;
    const Index size = engine.graph().layers[position].output.size();
    const auto finished = [&](Index neuron, float value) {
        if (probabilities && is_bce)
            return evaluator.threshold() == 0 ? math::sigmoid(value) : value;
        if (!wanted.final_outputs) return value;
        return static_cast<float>(in_target_units(record.data.target_scaling, neuron, size, value));
    };
    const auto [least, most] = std::minmax_element(wanted.neurons.begin(), wanted.neurons.end());
    const Range span{*least, *most + 1};
    evaluator.for_each_batch(wanted.data, 1, [&](std::span<const Index> samples) {
        PredictedRows rows{{samples.front(), samples.back() + 1}};
        const LossBatch outputs = evaluator.outputs(wanted.data, samples);
        if (wanted.yes_or_no) {
            for (const float output : engine.collect(outputs.outputs, {0, 1}))
                rows.classes.push_back(output > evaluator.threshold() ? 1 : 0);
        } else if (wanted.classifier) {
            rows.classes = predicted_classes(outputs);
        }
        const bool as_softmax = probabilities && !is_bce;
        std::vector<float> shares(as_softmax ? outputs.outputs.size() : 0);
        if (as_softmax) softmax(outputs, shares);
        const std::vector<float> gathered =
            as_softmax ? engine.collect(shares, span) : engine.collect(position, span, false);
        const Index columns = engine.program()->step.columns_of(position);
        for (Index slot = 0; engine.ranks().rank() == 0 && slot < columns; ++slot) {
            for (const Index neuron : wanted.neurons)
                rows.values.push_back(
                    finished(neuron, gathered[slot * span.size() + neuron - span.begin]));
        }
        blank_out_gaps(record, wanted.data, rows);
        drop_padding(wanted, rows.samples, std::ssize(wanted.neurons), rows.values);
        drop_padding(wanted, rows.samples, 1, rows.classes);
        take(rows);
        return true;
    });
}

/// Runs the data through the network, and gives rank 0 the class of each pixel.
void classify_pixels(Engine& engine, const RunRecord& record, const Dataset& data,
                     std::size_t output, const Predictions::Take& take) {
    const GraphNode& last = engine.graph().layers[engine.graph().outputs[output].position];
    const Index size = last.output.size();
    Evaluator evaluator(engine, {}, nullptr, last.position, output);
    evaluator.for_each_batch(data, 1, [&](std::span<const Index> samples) {
        PredictedRows rows{{samples.front(), samples.back() + 1}};
        evaluator.outputs(data, samples);
        const std::vector<float> outputs = engine.collect(last.position, {0, size}, false);
        for (Index first = 0; first < std::ssize(outputs); first += size) {
            const std::vector<Index> classes =
                largest_of_each(std::span(outputs).subspan(first, size), last.output.channels);
            rows.classes.insert(rows.classes.end(), classes.begin(), classes.end());
        }
        blank_out_gaps(record, data, rows);
        take(rows);
        return true;
    });
}

/// A sequence model takes samples of any length for which it has positions.
void fit_length(Model& model, const Dataset& data) {
    const Graph graph = resolve(model, 1);
    if (!graph.takes_any_length) return;
    if (const std::optional<Index> limit = graph.position_limit();
        limit && data.features() > *limit) {
        Index sample = 0;
        const Examples* examples = examples_of(data);
        while (examples != nullptr && examples->length(sample) < data.features()) ++sample;
        throw InputError(
            fmt::format("{}: sample {} has {} positions, but the model has learnt only {}",
                        data.input_array().name(), examples != nullptr ? sample : data.row(0),
                        data.features(), *limit));
    }
    model.input = data.features();
}

/// Unless the options choose a layer or an output, they stand for one request for each output.
std::vector<PredictOptions> for_each_output(const Graph& graph, const PredictOptions& options) {
    if (!options.layer.empty() || !options.output.empty()) return {options};
    std::vector<PredictOptions> each(graph.outputs.size(), options);
    for (std::size_t i = 0; i < each.size(); ++i) each[i].output = graph.outputs[i].name;
    return each;
}

}  // namespace

Expectation prediction_expectation(const Job& job, const DataRecord& record, DataOptions table) {
    table.label = job.data.label;
    table.id = job.data.id;
    table.ignore = job.data.ignore;
    table.text = job.data.text;
    table.missing = job.data.missing;
    table.resize = job.data.resize;
    table.crop = job.data.crop;
    table.interpolation = job.data.interpolation;
    table.standardize_targets = !record.target_scaling.mean.empty();
    if (table.encoding.empty()) table.encoding = job.data.encoding;
    return {.options = table,
            .role = DataRole::prediction,
            .names = record.names,
            .model = ModelInterface::of(resolve(job.model, 1), job.train),
            .precise_inputs = !record.scaling.precise_mean.empty(),
            .names_remedy = table.encoding.empty()
                                ? ""
                                : ". The file was read as " + table.encoding + "; see --encoding",
            .trained = {job.data.delimiter, job.data.decimal, job.data.header}};
}

Dataset as_trained(const Dataset& data, const DataRecord& record) {
    return scale_targets(fill_gaps(data, record.fill).scaled(record.scaling),
                         record.target_scaling);
}

std::optional<Dataset> samples_to_score(const Dataset& data, const Job& job,
                                        const ModelInterface& model) {
    if (job.train.loss == LossKind::custom) return {};
    if (has_next_tokens(data) &&
        (model.output_positions == 0 || model.loss != LossKind::cross_entropy ||
         model.output.size() < model.vocabulary))
        return {};
    const std::optional<Dataset> scored = complete_samples(data, job.data.missing == Missing::drop);
    if (scored) check_targets(*scored, model);
    return scored && counts_any_target(*scored, model) ? scored : std::nullopt;
}

std::unique_ptr<Predictions> predictions_of(Engine& engine, const RunRecord& record,
                                            const Dataset& data, const PredictOptions& options) {
    const Graph& graph = engine.graph();
    const std::size_t output =
        options.output.empty() ? graph.last_output() : graph.find_output(options.output);
    const GraphNode& end = graph.layers[graph.outputs[output].position];
    const bool last = options.layer.empty();
    const std::size_t position = last ? end.position : graph.find(options.layer);
    const GraphNode& layer = graph.layers[position];
    const LossKind loss = graph.outputs[output].loss.value_or(record.job.train.loss);
    const bool is_entropy = loss == LossKind::cross_entropy;
    // The record is about the targets of the last layer.
    const bool is_recorded = output == graph.last_output();
    const bool pixel_classes =
        is_recorded ? record.data.pixel_classes : is_entropy && end.output.pixels() > 1;
    const bool has_same_rows = layer.positions == end.positions;
    const bool softmax_of_all = is_entropy && !pixel_classes;
    const bool yes_or_no = loss == LossKind::bce && end.output.size() == 1 && has_same_rows;
    auto made = std::make_unique<Predictions>(Predictions{
        .data = data,
        .names = record.data.names,
        .layer = layer.name,
        .neurons = chosen_neurons(layer, options.neurons),
        .classifier =
            has_same_rows && ((is_recorded && record.data.classes) || softmax_of_all || yes_or_no),
        .yes_or_no = yes_or_no,
        .final_outputs = last,
        .logits = last && (softmax_of_all || loss == LossKind::bce),
        .fast_math = engine.inexact()});
    Predictions& predictions = *made;
    if (options.neurons.empty()) predictions.shape = layer.output.extents();
    if (layer.positions > 0 && options.neurons.empty())
        predictions.shape = {layer.positions, layer.output.size()};
    predictions.positions = layer.positions;
    predictions.of_tokens = layer.positions == graph.positions();
    predictions.output = output;
    if (last) predictions.name = graph.outputs[output].name;
    if (has_examples(data) && layer.positions > 0) {
        predictions.starts = starts_of(data);
        predictions.shape.clear();
    }
    predictions.keep_shape = options.keep_shape;
    if (pixel_classes) {
        predictions.pixel_shape = end.output.extents();
        predictions.classify_pixels = std::bind_front(classify_pixels, std::ref(engine),
                                                      std::cref(record), std::cref(data), output);
    }
    predictions.compute = std::bind_front(compute_predictions, std::ref(engine), std::cref(record),
                                          position, std::cref(predictions));
    return made;
}

Dataset load_for_prediction(const Context& context, const Path& checkpoint, const DataFiles& files,
                            const DataOptions& table) {
    const Communicator& ranks = context.communicator();
    const Communicator node = ranks.node();
    Expectation expected;
    ranks.agree([&] {
        validate(table);
        const RunRecord stored = StoredModel::glance_at(checkpoint).record;
        expected = prediction_expectation(stored.job, stored.data, table);
        expected.node = &node;
    });
    std::optional<Dataset> data;
    ranks.agree([&] { data = load_files(files, expected); });
    for (const std::string& note : data->notes()) context.say(note);
    return std::move(data).value();
}

std::optional<Score> predict(const Context& context, const Path& checkpoint, const Dataset& data,
                             const PredictOptions& options) {
    const StandardFloatMode mode;
    const Communicator& ranks = context.communicator();
    const StallLimit limit(ranks, options.run);
    StoredModel stored = StoredModel::open(context, checkpoint);
    RunRecord& record = stored.record;
    ranks.on_first_rank([&] {
        std::vector<Path> kept = inputs_of(record.job);
        for (const Path& each : files_of(data)) kept.push_back(each);
        check_prediction_file(options, kept);
    });
    std::optional<Dataset> inputs;
    std::optional<Dataset> scored;
    ranks.agree([&] {
        fit_length(record.job.model, data);
        if (options.logprobs)
            check_language_model(resolve(record.job.model, 1), stored.file.string(),
                                 "give log probabilities");
        if (has_examples(data)) starts_of(data);
        const ModelInterface model =
            ModelInterface::of(resolve(record.job.model, 1), record.job.train);
        check_inputs(data, model);
        inputs = options.logprobs ? as_plain_examples(data) : as_trained(data, record.data);
        scored = samples_to_score(data, record.job, model);
    });
    if (const auto note = describe_fill(data, record.data.fill, "given")) context.say(*note);
    const Network network = stored.network(context, options.run);
    std::vector<std::unique_ptr<Predictions>> wanted;
    ranks.agree([&] {
        Engine& engine = network.engine();
        if (options.logprobs) {
            wanted.push_back(std::make_unique<Predictions>(logprobs_of(engine, inputs.value())));
            return;
        }
        for (const PredictOptions& one : for_each_output(engine.graph(), options))
            wanted.push_back(predictions_of(engine, record, inputs.value(), one));
    });
    write_predictions(ranks, options.out, wanted);
    if (!scored) return {};
    Objective objective(network.engine(), record.job.train, nullptr, true);
    if (record.job.train.class_weights.balanced)
        objective.last().set_class_weights(record.data.class_weights);
    return objective.score(as_trained(*scored, record.data), 1);
}

}  // namespace ganglion
