// Convolution and its input gradient, each as a PixelProduct.

#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/padding.hpp"
#include "backend/openmp/pixel_product.hpp"

namespace ganglion {
namespace {

/// Packs the terms of an input gradient: by filter, and within each by tap. `weights` points to
/// the kernel of the first filter and the first channel.
void pack_by_filter(const Kernels& kernels, const Strips& strips, const float* weights,
                    Index filter_distance, Index filters, Index area, float* to) {
    if (area == 1) return pack_strips(kernels, strips, weights, filter_distance, filters, to);
    const Index pitch = strips.pitch();
    const Index last = strips.size() - 1;
    if (strips[last].size() % kernels.lanes != 0)
        std::fill_n(to + last * filters * area * pitch, filters * area * pitch, 0.0F);
    for (Index filter = 0; filter < filters; ++filter, weights += filter_distance) {
        // Whole quads of taps are faster. The next filter overwrites those that are too many.
        const Index taps = filter + 2 < filters ? round_up(area, 4) : area;
        for (Index strip = 0; strip <= last; ++strip) {
            const Range own = strips[strip];
            const float* const ahead = weights + 2 * filter_distance + own.begin * area;
            for (Index at = 0; at < own.size() * area; at += 16) __builtin_prefetch(ahead + at);
            kernels.transpose(weights + own.begin * area, area,
                              to + (strip * filters + filter) * area * pitch, pitch, own.size(),
                              taps);
        }
    }
}

}  // namespace

void OpenmpBackend::compute(const ConvForward& task, Followers& followers) {
    const Index channels = task.input.channels() / task.groups;
    const Index filters = task.output.channels() / task.groups;
    const Index taps = channels * task.window.area();
    const bool rectifies = task.activation == Activation::relu;
    if (!rectifies) followers.activate_first(task.activation, task.output.data);
    WindowedImage input(task.input, task.unpadded, task.window.inputs(task.output.region()));
    if (input.has_padding() && !are_finite(task.weights, task.output.channels() * taps, team_))
        input.write_out_padding();
    PixelProduct product{input.image,
                         task.output,
                         axes_of(TapAxis::forward, task.window, task.output.region(), input.held),
                         task.groups,
                         {0, channels},
                         input_leaf,
                         task.bias,
                         rectifies};
    product.pack = [&](Index group, Range terms, Index first, const Strips& strips, float* to) {
        pack_turned(kernels_, strips, task.weights + (group * filters + first) * taps + terms.begin,
                    taps, terms.size(), to);
    };
    if (is_depthwise(task.groups, task.input, task.output, task.window))
        product.depthwise_weights = task.weights;
    product.run(kernels_, team_, shared_, followers);
}

void OpenmpBackend::compute(const ConvInputGradient& task, Followers& followers) {
    const Index channels = task.input_gradient.channels() / task.groups;
    const Index filters = task.delta.channels() / task.groups;
    const Index area = task.window.area();
    WindowedImage delta(task.delta, task.unpadded,
                        task.window.outputs(task.input_gradient.region()));
    if (delta.has_padding() &&
        !are_finite(task.weights, task.delta.channels() * channels * area, team_))
        delta.write_out_padding();
    PixelProduct product{
        delta.image,
        task.input_gradient,
        axes_of(TapAxis::adjoint, task.window, task.input_gradient.region(), delta.held),
        task.groups,
        task.filters,
        task.grain * area};
    product.pack = [&](Index group, Range terms, Index first, const Strips& strips, float* to) {
        const Index filter = group * filters + task.filters.begin + terms.begin / area;
        pack_by_filter(kernels_, strips, task.weights + (filter * channels + first) * area,
                       channels * area, terms.size() / area, area, to);
    };
    if (is_depthwise(task.groups, task.input_gradient, task.delta, task.window))
        product.depthwise_weights = task.weights;
    product.run(kernels_, team_, shared_, followers);
}

}  // namespace ganglion
