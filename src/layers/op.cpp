#include "layers/op.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/validate.hpp"

namespace ganglion {

std::vector<Index> LayerType::inputs_of(const GraphNode& /*layer*/, Index neuron) const {
    return {neuron};
}

std::vector<MatrixBlock> LayerType::matrices(const GraphNode& /*layer*/,
                                             const LayerPlacement& /*placed*/, int /*rank*/) const {
    return {};
}

Work Op::cost(Index leaf, Index parameter_passes) const {
    const Index outputs = size_of(placed.writes.boxes[rank()]) * samples();
    const Index inputs = size_of(placed.reads.boxes[rank()]) * samples();
    const double terms = static_cast<double>(outputs) * static_cast<double>(layer.fan_in);
    Work work = Work{terms, terms / static_cast<double>(leaf)} + Work::memory(inputs + outputs, 1);
    for (const ParameterLayout& parameter : parameters)
        work = work + Work::memory(parameter.rows.size() * parameter.width(), parameter_passes);
    return work;
}

ParameterSpec::Initialiser constant_values(float value) {
    return [value](std::uint64_t /*seed*/, Index /*neuron*/, Range columns, float* values) {
        std::fill_n(values, columns.size(), value);
    };
}

ParameterSpec::Initialiser uniform_values(const GraphNode& layer, Purpose purpose, float bound) {
    const auto position = static_cast<Index>(layer.position);
    return [=](std::uint64_t seed, Index neuron, Range columns, float* values) {
        RandomStream(seed, purpose, position).uniform(neuron, columns, bound, values);
    };
}

float default_bound(Index inputs) {
    return static_cast<float>(1 / std::sqrt(static_cast<double>(inputs)));
}

SlidingWindow resolve_window(const SlidingWindow& settings, GraphNode& layer) {
    const auto [kernel, stride, padding] = settings;
    const Shape input = layer.input;
    if (!input.image) {
        throw SettingError(
            layer.key("type"),
            fmt::format(
                "needs an image of channels, rows and columns, but its input is a vector of {}",
                input.size()));
    }
    const auto check_extent = [&](const char* name, Extent extent, Index least) {
        // Max pooling keeps a position in its kernel as a float, which is exact up to 4096 x 4096.
        for (const Index value : {extent.rows, extent.columns})
            check_between(layer.key(name), value, least, 4096);
    };
    check_extent("kernel", kernel, 1);
    check_extent("stride", stride, 1);
    check_extent("padding", padding, 0);
    const Shape padded(input.channels, input.rows + 2 * padding.rows,
                       input.columns + 2 * padding.columns);
    check_size(layer.key("padding"), padded);
    if (kernel.rows > padded.rows || kernel.columns > padded.columns) {
        throw SettingError(
            layer.key("kernel"),
            fmt::format("is {}x{}, which does not fit its input of {} with padding {}x{}",
                        kernel.rows, kernel.columns, format_shape(input), padding.rows,
                        padding.columns));
    }
    layer.output = settings.output_of(input);
    return settings;
}

}  // namespace ganglion
