#include "data/checks.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/categories.hpp"
#include "data/examples.hpp"
#include "data/named.hpp"
#include "data/tokens.hpp"
#include "job/graph.hpp"

namespace ganglion {
namespace {

void check_classes(const Dataset& data, const ModelInterface& model) {
    const Index classes = model.output.size();
    std::vector<float> labels(data.size());
    for (Index sample = 0; sample < data.size(); ++sample)
        data.read_targets(sample, {0, 1}, &labels[sample]);
    for (Index sample = 0; sample < data.size(); ++sample) {
        const float label = labels[sample];
        if (is_index(label, classes) || model.ignores(label)) continue;
        const std::string what = fmt::format("{}: sample {} has the class {}",
                                             data.target_array().name(), data.row(sample), label);
        if (label != std::floor(label)) throw InputError(what + ", which is not a whole number");
        std::sort(labels.begin(), labels.end());
        throw InputError(fmt::format(
            "{}, but the last layer has classes 0 to {}. The data has {}; number them from 0, give "
            "the layer an output for each, or list them all in data.classes",
            what, classes - 1,
            counted(std::unique(labels.begin(), labels.end()) - labels.begin(), "distinct label")));
    }
}

/// For targets with a class at each `place`, which is a pixel or a position.
void check_class_maps(const Dataset& data, const ModelInterface& model, std::string_view place) {
    const Index classes = model.output.channels;
    std::vector<float> labels(data.target_width());
    for (Index sample = 0; sample < data.size(); ++sample) {
        data.read_targets(sample, {0, data.target_width()}, labels.data());
        const auto wrong = std::find_if_not(labels.begin(), labels.end(), [&](float label) {
            return is_index(label, classes) || model.ignores(label);
        });
        if (wrong == labels.end()) continue;
        throw InputError(fmt::format(
            "{}: {} {} of sample {} has the class {}, but the last layer has the classes 0 to {}; "
            "to leave such targets out, set train.ignore_class",
            data.target_array().name(), place, wrong - labels.begin(), data.row(sample), *wrong,
            classes - 1));
    }
}

void check_probabilities(const Dataset& data) {
    std::vector<float> targets(data.target_width());
    for (Index sample = 0; sample < data.size(); ++sample) {
        data.read_targets(sample, {0, data.target_width()}, targets.data());
        for (const float target : targets) {
            if (target >= 0 && target <= 1) continue;
            throw InputError(
                fmt::format("{}: sample {} has the target {}, but bce needs targets from 0 to 1; "
                            "to name two classes, list them in data.classes",
                            data.target_array().name(), data.row(sample), target));
        }
    }
}

void check_tokens(const Dataset& data, const ModelInterface& model) {
    const Array& array = data.input_array();
    if (data.features() != model.positions) {
        throw InputError(fmt::format("{}: sample {} has {}, but model.input is {}", array.name(),
                                     data.row(0), counted(data.features(), "position"),
                                     model.positions));
    }
    std::vector<float> tokens(model.positions);
    for (Index sample = 0; model.vocabulary > 0 && sample < data.size(); ++sample) {
        data.read_inputs(sample, {0, model.positions}, tokens.data());
        const auto wrong = std::find_if_not(tokens.begin(), tokens.end(), [&](float token) {
            return is_index(token, model.vocabulary);
        });
        if (wrong == tokens.end()) continue;
        throw InputError(fmt::format(
            "{}: position {} of sample {} has the token {}, but the vocabulary has the whole "
            "numbers 0 to "
            "{}",
            array.name(), wrong - tokens.begin(), data.row(sample), *wrong, model.vocabulary - 1));
    }
}

/// Each token must be below `count`, which is `what` the model has.
void check_example_tokens(const Dataset& data, Index count, std::string_view what) {
    const Examples& examples = *examples_of(data);
    ExampleRow row;
    for (Index sample = 0; sample < data.size(); ++sample) {
        examples.read_row(data.row(sample), row);
        const auto wrong = std::find_if_not(row.tokens.begin(), row.tokens.end(),
                                            [&](float token) { return is_index(token, count); });
        if (wrong == row.tokens.end()) continue;
        throw InputError(fmt::format(
            "{}: position {} of example {} has the token {}, but {} the whole numbers 0 to {}",
            examples.name(), wrong - row.tokens.begin(), data.row(sample), *wrong, what,
            count - 1));
    }
}

void check_examples(const Dataset& data, const ModelInterface& model) {
    const Examples& examples = *examples_of(data);
    if (model.positions == 0)
        throw InputError(examples.name() +
                         ": examples need a model whose first layer is an embedding");
    if (!model.takes_any_length)
        throw InputError(
            fmt::format("{} holds examples of any length, but a layer of the model works only on "
                        "{}; give an array of that many tokens for each sample",
                        examples.name(), counted(model.positions, "position")));
    for (Index sample = 0; sample < data.size(); ++sample) {
        const Index length = examples.length(data.row(sample));
        if (length <= model.positions) continue;
        throw InputError(
            fmt::format("{}: example {} has {}, but model.input is {}. Raise that to {}, or make "
                        "the file with ganglion-tokenize --positions {} --too-long cut",
                        examples.name(), data.row(sample), counted(length, "token"),
                        model.positions, examples.width(), model.positions));
    }
    if (model.vocabulary > 0) check_example_tokens(data, model.vocabulary, "the vocabulary has");
}

void check_next_tokens(const Dataset& data, const ModelInterface& model) {
    if (model.loss != LossKind::cross_entropy)
        throw SettingError(
            "train.loss",
            "must be cross_entropy, since the targets of examples are their next tokens");
    if (model.output.size() < model.vocabulary)
        check_example_tokens(data, model.output.size(), "the last layer has outputs for");
}

}  // namespace

ModelInterface ModelInterface::of_output(const Graph& graph, const TrainOptions& train,
                                         std::size_t output) {
    const GraphOutput& chosen = graph.outputs[output];
    const GraphNode& last = graph.layers[chosen.position];
    const auto vocabulary_of = [&](std::string_view input) {
        Index least = 0;
        for (const GraphNode& layer : graph.layers) {
            const Index own = layer.sequence.vocabulary;
            if (own > 0 && (input.empty() || layer.inputs[0].name == input) &&
                (least == 0 || own < least))
                least = own;
        }
        return least;
    };
    ModelInterface model{graph.model.input,
                         last.output,
                         chosen.loss.value_or(train.loss),
                         train.ignore_class,
                         graph.positions(),
                         graph.model.inputs.empty() ? vocabulary_of("") : 0,
                         last.positions,
                         graph.takes_any_length,
                         chosen.name};
    if (!chosen.name.empty() && model.loss != LossKind::cross_entropy) model.ignore_class.reset();
    for (const NamedInput& input : graph.model.inputs)
        model.inputs.push_back({input, vocabulary_of(input.name)});
    return model;
}

ModelInterface ModelInterface::of(const Graph& graph, const TrainOptions& train) {
    ModelInterface model = of_output(graph, train, graph.last_output());
    for (std::size_t i = 0; i < graph.model.outputs.size(); ++i)
        model.outputs.push_back(of_output(graph, train, i));
    return model;
}

bool has_examples(const Dataset& data) { return examples_of(data) != nullptr; }

bool has_next_tokens(const Dataset& data) {
    return has_examples(data) && data.shared_targets() == data.shared_inputs();
}

bool counts_any_target(const Dataset& data, const ModelInterface& model) {
    for (std::size_t i = 0; i < model.outputs.size(); ++i) {
        if (counts_any_target(with_one_target(data, i), model.outputs[i])) return true;
    }
    if (!model.outputs.empty()) return false;
    if (has_next_tokens(data)) {
        const Examples* examples = examples_of(data);
        ExampleRow row;
        for (Index sample = 0; sample < data.size(); ++sample) {
            examples->read_row(data.row(sample), row);
            for (std::size_t i = 0; i < row.tokens.size(); ++i) {
                if (row.weights[i] != 0 && !model.ignores(row.tokens[i])) return true;
            }
        }
        return false;
    }
    std::vector<float> labels(data.target_width());
    for (Index sample = 0; sample < data.size(); ++sample) {
        data.read_targets(sample, {0, data.target_width()}, labels.data());
        if (!std::all_of(labels.begin(), labels.end(),
                         [&](float label) { return model.ignores(label); }))
            return true;
    }
    return false;
}

void check_inputs(const Dataset& data, const ModelInterface& model) {
    if (has_examples(data)) return check_examples(data, model);
    for (std::size_t i = 0; i < model.inputs.size(); ++i) {
        const ModelInterface::Input& input = model.inputs[i];
        check_inputs(with_one_input(data, i, model),
                     {.input = input.shape,
                      .output{},
                      .positions = input.vocabulary > 0 ? input.shape.size() : 0,
                      .vocabulary = input.vocabulary});
    }
    if (model.positions > 0) return check_tokens(data, model);
    const Shape input = model.input;
    const Array& array = data.input_array();
    const std::vector<Index> stored(array.shape().begin() + 1, array.shape().end());
    const auto squeezed = [](std::vector<Index> shape) {
        std::erase(shape, 1);
        return shape;
    };
    // A flat sample fits any image of its size. A sample with several axes must have the image's.
    const bool fits =
        data.features() == input.size() &&
        (!input.image || stored.size() < 2 || squeezed(stored) == squeezed(input.extents()));
    if (fits) return;
    if (!array.about().categories.empty()) {
        throw InputError(
            fmt::format("{} has {} once its categories are spread ({}), but model.input is {}; see "
                        "data.label, data.id and data.ignore",
                        array.name(), counted(data.features(), "input"),
                        abridged(input_names(data.names(), data.features())), format_shape(input)));
    }
    if (const auto& columns = array.about().columns; !columns.empty()) {
        throw InputError(
            fmt::format("{} has {} of inputs ({}), but model.input is {}; see data.label, data.id "
                        "and data.ignore",
                        array.name(), counted(std::ssize(columns), "column"), abridged(columns),
                        format_shape(input)));
    }
    const bool channels_last = input.image && stored == channels_last_extents(input);
    throw InputError(fmt::format("{} has samples of the shape {}, but model.input is {}{}",
                                 array.name(), format_list(stored), format_shape(input),
                                 channels_last ? "; reorder it with Dataset::channels_first" : ""));
}

void check_targets(const Dataset& data, const ModelInterface& model) {
    if (!model.outputs.empty()) {
        require_named_targets(data, model);
        for (std::size_t i = 0; i < model.outputs.size(); ++i)
            check_targets(with_one_target(data, i), model.outputs[i]);
        return;
    }
    if (has_next_tokens(data) && model.output_positions > 0) return check_next_tokens(data, model);
    if (has_examples(data) && (has_next_tokens(data) || data.target_width() == 0))
        throw InputError(data.input_array().name() +
                         " has no labels, but the model needs one for each example; give "
                         "ganglion-tokenize lines that have a label");
    const Shape output = model.output;
    const Index outputs = output.size();
    if (data.target_width() == 0) {
        throw InputError(
            data.input_array().name() +
            " comes with no targets; give { x = FILE, y = FILE }, or one file that holds x and y");
    }
    if (outputs == 1 && model.loss == LossKind::cross_entropy) {
        throw InputError(
            "cross_entropy needs an output for each class, but the last layer has only one; give "
            "it more, or set train.loss = \"bce\" for two classes, or \"mse\" for a value");
    }
    // A single output may learn two named classes as the values 0 and 1.
    if (const auto& names = data.target_array().about().classes;
        std::ssize(names) > std::max<Index>(outputs, 2)) {
        throw InputError(fmt::format("{} has {} classes ({}), but the last layer has {}",
                                     data.target_array().name(), names.size(), abridged(names),
                                     counted(outputs, "output")));
    }
    const TargetKind kind = target_kind(data, model);
    if (kind == TargetKind::pixel_classes) return check_class_maps(data, model, "pixel");
    if (kind == TargetKind::classes && model.output_positions > 0) {
        if (model.positions == model.output_positions)
            refuse_unshifted_targets(data, model.ignore_class);
        return check_class_maps(data, model, "position");
    }
    if (kind == TargetKind::classes) return check_classes(data, model);
    if (model.ignore_class)
        throw SettingError("train.ignore_class", "needs targets that are classes");
    if (model.loss == LossKind::bce) check_probabilities(data);
    if (data.target_width() == outputs * model.columns_per_sample()) return;
    const std::string detail = output.image ? ", as " + format_shape(output)
                               : model.output_positions > 0
                                   ? fmt::format(" at each of {} positions", model.output_positions)
                                   : "";
    throw InputError(fmt::format("{} has {} for a sample, but the last layer has {}{}",
                                 data.target_array().name(), counted(data.target_width(), "target"),
                                 counted(outputs, "output"), detail));
}

}  // namespace ganglion
