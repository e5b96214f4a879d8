#include "job/named_ends.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/validate.hpp"

namespace ganglion {
namespace {

template <class Named>
void insert_by_name(std::vector<Named>& list, const Named& added) {
    const auto is_later = [&](const Named& each) { return each.name > added.name; };
    list.insert(std::find_if(list.begin(), list.end(), is_later), added);
}

template <class Named>
void check_names_of(const std::string& key, const std::vector<Named>& list) {
    for (std::size_t i = 0; i < list.size(); ++i) {
        if (!is_plain_name(list[i].name))
            throw SettingError(key, "has a name that is not made of letters, digits, _ and -");
        if (i > 0 && list[i].name <= list[i - 1].name)
            throw SettingError(key, fmt::format("has '{}' twice, or out of order", list[i].name));
    }
}

}  // namespace

Model& Model::add_input(const std::string& name, Shape shape) {
    check_size("model.inputs", shape);
    input = (inputs.empty() ? 0 : input.size()) + shape.size();
    insert_by_name(inputs, {name, shape});
    return *this;
}

Model& Model::add_output(const NamedOutput& output) {
    insert_by_name(outputs, output);
    return *this;
}

void check_named_inputs(const Model& model) {
    check_names_of("model.inputs", model.inputs);
    Index total = 0;
    for (const NamedInput& input : model.inputs) {
        check_size("model.inputs", input.shape);
        total += input.shape.size();
    }
    if (!model.inputs.empty() && model.input != Shape(total))
        throw SettingError("model.input", "is for a model that has no model.inputs; leave it out");
}

std::optional<LayerInput> model_input(const Model& model, const std::string& name) {
    if (model.inputs.empty() && name == model_input_name) return LayerInput{{}, model.input, name};
    Index first = 0;
    for (const NamedInput& input : model.inputs) {
        if (input.name == name) return LayerInput{{}, input.shape, name, first};
        first += input.shape.size();
    }
    return {};
}

std::vector<GraphOutput> find_outputs(const Graph& graph) {
    const std::size_t last = graph.layers.size() - 1;
    if (graph.model.outputs.empty()) return {{{}, last}};
    check_names_of("model.outputs", graph.model.outputs);
    const std::vector<std::string> layers = graph.layer_names();
    std::vector<GraphOutput> outputs;
    for (const NamedOutput& output : graph.model.outputs) {
        const std::string key = "model.outputs." + output.name;
        const std::string& name = output.layer.empty() ? output.name : output.layer;
        const auto found = std::find(layers.begin(), layers.end(), name);
        if (found == layers.end())
            throw SettingError(key, fmt::format("needs a layer '{}', but the layers are {}",
                                                printable(name), abridged(layers)));
        check_not_negative(key + ".weight", output.weight);
        if (output.loss == LossKind::custom)
            throw SettingError(key + ".loss", "must be one of the built-in losses");
        outputs.push_back({output, static_cast<std::size_t>(found - layers.begin())});
    }
    if (std::none_of(outputs.begin(), outputs.end(),
                     [&](const GraphOutput& each) { return each.position == last; }))
        throw SettingError("model.outputs", "must include the last layer, " + layers.back());
    return outputs;
}

}  // namespace ganglion
