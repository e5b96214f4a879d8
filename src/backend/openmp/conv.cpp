// Convolution and its input gradient, each as a PixelProduct.

#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/pixel_product.hpp"

namespace ganglion {
namespace {

/// The input gradient of one phase. Its terms run over the filters, and within each filter over the
/// phase's taps.
void input_gradient_phase(const ConvInputGradient& task, const std::array<InputPhase, 3>& phase,
                          const Kernels& kernels, Team& team, Scratch& shared) {
    const auto [y, z, x] = phase;
    const SlidingWindow& window = task.window;
    const Image& delta = task.delta;
    const Image& out = task.input_gradient;
    const Index taps = y.taps * z.taps * x.taps;
    const Index filters = task.filters.size();
    std::vector<Index> positions(taps);
    Index* const offsets = shared.offsets(filters * taps);
    for (Index tap = 0; tap < taps; ++tap) {
        const Index row = tap / x.taps / z.taps;
        const Index line = tap / x.taps % z.taps;
        const Index column = tap % x.taps;
        positions[tap] =
            window.position(y.first_tap + row * y.tap_step, z.first_tap + line * z.tap_step,
                            x.first_tap + column * x.tap_step);
        const Index back = row * y.output_step * delta.row_stride() +
                           line * z.output_step * delta.line_stride() +
                           column * x.output_step * delta.channels();
        for (Index i = 0; i < filters; ++i) offsets[i * taps + tap] = task.filters.begin + i - back;
    }
    const PixelProduct product{
        delta.at({y.first_output, 0, z.first_output, x.first_output}),
        out.at({y.first_input, 0, z.first_input, x.first_input}),
        {{{y.inputs, delta.row_stride(), window.rows.stride * out.row_stride()},
          {out.samples, delta.sample_stride(), out.sample_stride()},
          {z.inputs, delta.line_stride(), window.lines.stride * out.line_stride()},
          {x.inputs, delta.channels(), window.columns.stride * out.channels()}}},
        filters * taps,
        task.grain * taps,
        offsets};
    const Index channels = out.channels() / task.groups;
    const Index area = window.area();
    const auto pack = [&](const Strip& strip, float* to, Index width) {
        const Index count = strip.channels.size();
        for (Index i = 0; i < filters; ++i, to += taps * width) {
            const Index filter = strip.first_input + task.filters.begin + i;
            const float* from =
                task.weights + (filter * channels + strip.channels.begin % channels) * area;
            if (taps == area) kernels.transpose(from, area, to, width, count, area);
            for (Index tap = 0; taps < area && tap < taps; ++tap) {
                for (Index c = 0; c < count; ++c)
                    to[tap * width + c] = from[c * area + positions[tap]];
            }
        }
    };
    const Strips strips(kernels, task.groups, channels, delta.channels() / task.groups);
    product.run(strips, kernels, team, shared, pack);
}

}  // namespace

void OpenmpBackend::compute(const ConvForward& task) {
    const SlidingWindow& window = task.window;
    const Image& in = task.input;
    const Image& out = task.output;
    const Index channels = in.channels() / task.groups;
    const Index taps = channels * window.area();
    const std::vector<Index> in_window = window_offsets(window, in);
    Index* const offsets = shared_.offsets(taps);
    for (Index channel = 0, tap = 0; channel < channels; ++channel) {
        for (const Index offset : in_window) offsets[tap++] = offset + channel;
    }
    const PixelProduct product{
        in.at(window_start(window, out.first_pixel(out.box.rows.begin, 0))),
        out.data,
        {{{out.box.rows.size(), window.rows.stride * in.row_stride(), out.row_stride()},
          {out.samples, in.sample_stride(), out.sample_stride()},
          {out.lines.size(), window.lines.stride * in.line_stride(), out.line_stride()},
          {out.box.columns.size(), window.columns.stride * in.channels(), out.channels()}}},
        taps,
        input_leaf,
        offsets,
        task.bias,
        task.activation};
    const Strips strips(kernels_, task.groups, out.channels() / task.groups, channels);
    product.run(strips, kernels_, team_, shared_, [&](const Strip& strip, float* to, Index width) {
        kernels_.transpose(task.weights + strip.channels.begin * taps, taps, to, width,
                           strip.channels.size(), taps);
    });
}

void OpenmpBackend::compute(const ConvInputGradient& task) {
    std::vector<std::array<InputPhase, 3>> phases;
    bool all_are_read = true;
    task.window.for_each_phase(task.input_gradient.region(),
                               [&](InputPhase y, InputPhase z, InputPhase x) {
                                   if (y.taps * z.taps * x.taps > 0)
                                       return phases.push_back({y, z, x});
                                   all_are_read = false;
                               });
    if (!all_are_read) compute(Clear{task.input_gradient.data, task.input_gradient.size()});
    for (const auto& phase : phases) input_gradient_phase(task, phase, kernels_, team_, shared_);
}

}  // namespace ganglion
