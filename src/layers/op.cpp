#include "layers/op.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include "job/validate.hpp"

namespace ganglion {

std::vector<Index> LayerType::inputs_of(const GraphNode& /*layer*/, Index neuron) const {
    return {neuron};
}

std::vector<MatrixBlock> LayerType::matrices(const GraphNode& /*layer*/,
                                             const LayerPlacement& /*placed*/, int /*rank*/) const {
    return {};
}

void Op::backward(const BackwardViews& views) {
    for (const View& term : views.terms) program.copy(views.delta, term);
}

const ParameterLayout* Op::parameter(std::string_view name) const {
    const auto found =
        std::find_if(parameters.begin(), parameters.end(),
                     [&](const ParameterLayout& each) { return each.name() == name; });
    return found != parameters.end() ? &*found : nullptr;
}

View Op::bias(Index floats) const {
    return has_bias() ? program.values(*parameter("bias")) : program.zeros(floats);
}

View Op::bias_gradient() const {
    return has_bias() ? program.gradient(*parameter("bias")) : View();
}

void Op::sum_over_samples(const View& rows, const View& gradient) const {
    program.add(
        SumRows{{gradient.size(), samples}, program.sample_grain(), rows, {.gradient = gradient}});
}

ParameterSpec::Initialiser constant_values(float value) {
    return [value](std::uint64_t /*seed*/, Index /*neuron*/, Range columns, float* values) {
        std::fill_n(values, columns.size(), value);
    };
}

ParameterSpec::Initialiser random_values(GraphNode& layer, Purpose purpose, float bound) {
    layer.weights.are_random = true;
    const Index position = layer.random_key();
    const std::optional<float> deviation = layer.options().init_std;
    if (deviation && purpose == Purpose::bias) return constant_values(0);
    return [=](std::uint64_t seed, Index neuron, Range columns, float* values) {
        const RandomStream stream(seed, purpose, position);
        if (deviation) return stream.normal(neuron, columns, *deviation, values);
        stream.uniform(neuron, columns, bound, values);
    };
}

ParameterSpec::Initialiser normal_values(GraphNode& layer) {
    layer.weights.are_random = true;
    return [position = layer.random_key(), deviation = layer.options().init_std.value_or(1)](
               std::uint64_t seed, Index row, Range columns, float* values) {
        RandomStream(seed, Purpose::weight, position).normal(row, columns, deviation, values);
    };
}

void add_bias(GraphNode& layer, std::vector<Index> shape, ParameterSpec::Initialiser first_values) {
    if (layer.options().bias)
        layer.parameters.push_back({"bias", std::move(shape), std::move(first_values)});
}

float default_bound(Index inputs) {
    return static_cast<float>(1 / std::sqrt(static_cast<double>(inputs)));
}

Shape checked_shape(const std::string& key, const std::vector<Index>& extents) {
    if (extents.empty() || extents.size() > 4)
        throw SettingError(key, "must have one to four numbers");
    for (const Index extent : extents) check_between(key, extent, 1, size_limit);
    check_size(key, Shape::of(extents));
    return Shape::of(extents);
}

void require_sequence(const GraphNode& layer) {
    if (layer.positions > 0) return;
    throw SettingError(layer.key("type"),
                       "needs a sequence; make the first layer an embedding, or make one with "
                       "patches or rearrange");
}

void require_image(const GraphNode& layer) {
    if (layer.input.image) return;
    if (layer.positions > 0)
        throw SettingError(layer.key("type"), "needs an image, but its input is a sequence");
    throw SettingError(layer.key("type"),
                       fmt::format("needs an image of channels, rows and columns, a signal or a "
                                   "volume, but its input is a vector of {}",
                                   layer.input.size()));
}

}  // namespace ganglion
