#include "predict/prediction_files.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "data/binary.hpp"
#include "data/cells.hpp"
#include "hdf5/output_file.hpp"
#include "store/output_guard.hpp"

namespace ganglion {
namespace {

std::string class_name(const Predictions& predictions, Index number) {
    const std::vector<std::string>& names = predictions.names.classes;
    if (number < 0) return "";
    return number < std::ssize(names) ? names[number] : std::to_string(number);
}

/// The name of each neuron's target in a regression; empty if the targets have no names.
std::vector<std::string> target_names(const Predictions& predictions) {
    const std::vector<std::string>& labels = predictions.names.labels;
    std::vector<std::string> names;
    if (!predictions.final_outputs || predictions.classifier) return names;
    for (const Index neuron : predictions.neurons) {
        if (neuron >= std::ssize(labels) || labels[neuron].empty()) return {};
        names.push_back(labels[neuron]);
    }
    return names;
}

std::vector<Index> stored_shape(const Predictions& predictions) {
    if (predictions.logprobs) return {predictions.starts.back()};
    if (!predictions.starts.empty())
        return {predictions.starts.back(), std::ssize(predictions.neurons)};
    std::vector<Index> shape =
        predictions.keep_shape ? predictions.shape : std::vector{std::ssize(predictions.neurons)};
    if (predictions.positions > 0) shape = {predictions.positions, std::ssize(predictions.neurons)};
    shape.insert(shape.begin(), predictions.data.size());
    return shape;
}

/// A named output has each of its lists in a group.
std::string path_of(const std::string& list, const Predictions& predictions) {
    return predictions.name.empty() ? list : list + "/" + predictions.name;
}

Entry pixel_classes_entry(const Communicator& ranks, const Predictions& predictions) {
    std::vector<Index> shape = predictions.pixel_shape;
    shape[0] = predictions.data.size();
    const auto produce = [&, shape](const Entry::Sink& sink) {
        predictions.classify_pixels([&](const PredictedRows& rows) {
            if (ranks.rank() == 0) sink(rows_of(shape, rows.samples), rows.classes.data());
        });
    };
    return {path_of("/class", predictions), Element::int64, shape, produce};
}

void add_output(const Communicator& ranks, const Predictions& predictions, Contents& contents) {
    const std::vector<Index> shape = stored_shape(predictions);
    if (!predictions.logprobs)
        contents.add(ranks, path_of("/neurons", predictions), predictions.neurons);
    if (!predictions.shape.empty())
        contents.add(ranks, path_of("/shape", predictions), predictions.shape);
    const auto classes = std::make_shared<std::vector<Index>>();
    const auto produce_outputs = [&, shape, classes](const Entry::Sink& sink) {
        const std::vector<Index>& starts = predictions.starts;
        predictions.compute(false, [&](const PredictedRows& rows) {
            const Range place = starts.empty()
                                    ? rows.samples
                                    : Range{starts[rows.samples.begin], starts[rows.samples.end]};
            if (ranks.rank() == 0) sink(rows_of(shape, place), rows.values.data());
            classes->insert(classes->end(), rows.classes.begin(), rows.classes.end());
        });
    };
    const std::vector<Index> class_shape(
        shape.begin(),
        shape.begin() + (predictions.positions > 0 && predictions.starts.empty() ? 2 : 1));
    const auto produce_classes = [&, class_shape, classes](const Entry::Sink& sink) {
        if (ranks.rank() == 0) sink(rows_of(class_shape, {0, class_shape[0]}), classes->data());
    };
    contents.entries.push_back(
        {path_of(predictions.logprobs ? "/logprobs" : "/output", predictions), Element::float32,
         shape, produce_outputs});
    if (predictions.classifier)
        contents.entries.push_back(
            {path_of("/class", predictions), Element::int64, class_shape, produce_classes});
    if (predictions.classify_pixels)
        contents.entries.push_back(pixel_classes_entry(ranks, predictions));
}

void write_as_hdf5(const Communicator& ranks, const Path& file,
                   const std::vector<std::unique_ptr<Predictions>>& outputs) {
    const Predictions& predictions = *outputs.back();
    const Dataset& data = predictions.data;
    Contents contents{{}, {{"/", "layer", predictions.layer}}};
    if (predictions.fast_math) contents.attributes.push_back({"/", "math", std::string("fast")});
    if (!predictions.names.classes.empty())
        contents.attributes.push_back({"/", "classes", as_lines(predictions.names.classes)});
    if (const std::vector<std::string> names = target_names(predictions); !names.empty())
        contents.attributes.push_back({"/", "labels", as_lines(names)});
    if (!data.input_array().about().ids.empty()) {
        std::string ids;
        for (Index sample = 0; sample < data.size(); ++sample) ids += data.id(sample) + "\n";
        contents.add(ranks, "/id", ids);
    }
    if (!predictions.starts.empty()) contents.add(ranks, "/starts", predictions.starts);
    for (const auto& output : outputs) add_output(ranks, *output, contents);
    write_file(ranks, file, contents);
}

/// Rank 0 writes the header, and then what `encode` makes of each batch.
void write_in_order(const Communicator& ranks, const Path& file, const Predictions& predictions,
                    bool probabilities, const std::string& header,
                    const std::function<std::string(const PredictedRows&)>& encode) {
    std::optional<PartialFile> out;
    ranks.on_first_rank([&] { out.emplace(file).append(header); });
    predictions.compute(probabilities, [&](const PredictedRows& rows) {
        ranks.on_first_rank([&] { out->append(encode(rows)); });
    });
    ranks.on_first_rank([&] {
        out->sync();
        out->publish();
    });
}

void write_as_npy(const Communicator& ranks, const Path& file, const Predictions& predictions) {
    const std::string header = npy_header(stored_shape(predictions));
    write_in_order(ranks, file, predictions, false, header, [](const PredictedRows& rows) {
        return std::string(reinterpret_cast<const char*>(rows.values.data()),
                           rows.values.size() * sizeof(float));
    });
}

void write_as_table(const Communicator& ranks, const Path& file, const Predictions& predictions,
                    char delimiter) {
    const std::vector<std::string> targets = target_names(predictions);
    const std::size_t width = predictions.neurons.size();
    const Index positions = predictions.positions;
    std::string header = positions > 0 ? fmt::format("id{}position", delimiter) : "id";
    const bool has_tokens = positions > 0 && predictions.of_tokens;
    if (has_tokens) header += fmt::format("{}token", delimiter);
    if (predictions.classifier) header += fmt::format("{}class", delimiter);
    for (std::size_t i = 0; i < width; ++i) {
        const Index neuron = predictions.neurons[i];
        const std::string name = predictions.logprobs ? "logprob"
                                 : !targets.empty()   ? targets[i]
                                 : predictions.logits
                                     ? class_name(predictions, predictions.yes_or_no ? 1 : neuron)
                                     : fmt::format("{}_{}", predictions.layer, neuron);
        header += delimiter + csv_text(predictions.logits ? "p_" + name : name);
    }
    const auto encode = [&](const PredictedRows& rows) {
        std::string text;
        std::vector<float> tokens;
        for (Index slot = 0, sample = rows.samples.begin, position = 0; sample < rows.samples.end;
             ++slot) {
            text += csv_text(predictions.data.id(sample));
            if (positions > 0) text += fmt::format("{}{}", delimiter, position);
            if (has_tokens) {
                tokens.resize(predictions.length_of(sample));
                if (position == 0)
                    predictions.data.read_inputs(sample, {0, std::ssize(tokens)}, tokens.data());
                text += fmt::format("{}{}", delimiter, static_cast<Index>(tokens[position]));
            }
            if (predictions.classifier)
                text += delimiter + csv_text(class_name(predictions, rows.classes[slot]));
            for (const float value : std::span(rows.values).subspan(slot * width, width))
                text += delimiter + (std::isnan(value) ? "" : fmt::format("{}", value));
            text += '\n';
            position = (position + 1) % predictions.length_of(sample);
            if (position == 0) ++sample;
        }
        return text;
    };
    write_in_order(ranks, file, predictions, predictions.logits, header + '\n', encode);
}

std::string lower_extension(const Path& file) { return folded(file.extension().string()); }

}  // namespace

void check_prediction_file(const PredictOptions& options, const std::vector<Path>& inputs) {
    const Path& file = options.out;
    const bool is_table = lower_extension(file) == ".csv" || lower_extension(file) == ".tsv";
    if (options.keep_shape && (is_table || !options.neurons.empty()))
        throw InputError("--keep-shape needs an .h5 or .npy file, and all neurons");
    if (options.logprobs &&
        (options.keep_shape || !options.neurons.empty() || !options.layer.empty()))
        throw InputError(
            "--logprobs takes the place of a layer's outputs, so leave out --layer, --neurons and "
            "--keep-shape");
    const Path folder = std::filesystem::absolute(file).parent_path();
    if (file.empty() || std::filesystem::is_directory(file) || access(folder.c_str(), W_OK) != 0)
        throw InputError(fmt::format("--out {} is not a file that can be written", file.string()));
    static const std::set<std::string> other_formats{
        ".arrow", ".feather", ".gz",          ".json", ".jsonl", ".mat",  ".npz", ".parquet",
        ".pkl",   ".pt",      ".safetensors", ".txt",  ".xls",   ".xlsx", ".zip"};
    if (other_formats.contains(lower_extension(file))) {
        throw InputError(
            fmt::format("--out {}: predict does not write {} files; use .csv, .tsv, .npy or .h5",
                        file.string(), lower_extension(file)));
    }
    guard_output(file, OutputKind::predictions, inputs);
}

void write_predictions(const Communicator& ranks, const Path& file,
                       const std::vector<std::unique_ptr<Predictions>>& outputs) {
    const std::string extension = lower_extension(file);
    const Predictions& predictions = *outputs[0];
    if (outputs.size() > 1 && (extension == ".csv" || extension == ".tsv" || extension == ".npy"))
        throw on_all_ranks(
            InputError(fmt::format("--out {} can hold one of the model's {} outputs; choose it, as "
                                   "with --output {}, or write an .h5 file",
                                   file.string(), outputs.size(), predictions.name)));
    if (extension == ".csv") return write_as_table(ranks, file, predictions, ',');
    if (extension == ".tsv") return write_as_table(ranks, file, predictions, '\t');
    if (extension == ".npy") return write_as_npy(ranks, file, predictions);
    write_as_hdf5(ranks, file, outputs);
}

}  // namespace ganglion
