#include "layers/rounded_convolution.hpp"

#include "backend/along_axes.hpp"

namespace ganglion {
namespace {

/// Pixels that are `step` apart, by row, sample, line and column.
Nest pixel_loops(const Image& image, Index samples, AlongAxes count, AlongAxes step = {}) {
    return {{count.columns, step.columns * image.channels()},
            {count.lines, step.lines * image.line_stride()},
            {samples, image.sample_stride()},
            {count.rows, step.rows * image.row_stride()}};
}

/// The values of a window, by position in the kernel and then by channel.
Nest window_loops(const SlidingWindow& window, const Image& input, Index channels) {
    return {{channels, 1},
            {window.columns.kernel, window.columns.dilation * input.channels()},
            {window.lines.kernel, window.lines.dilation * input.line_stride()},
            {window.rows.kernel, window.rows.dilation * input.row_stride()}};
}

/// Computes [pixel of the phase][channel]. A leaf goes by tap, and then by its `grain` filters.
RoundedProduct phase_product(const ConvInputGradient& task, InputPhase y, InputPhase z,
                             InputPhase x) {
    const Image& delta = task.delta;
    const Image& out = task.input_gradient;
    const SlidingWindow& window = task.window;
    const Index channels = out.channels() / task.groups;
    const Index filters = delta.channels() / task.groups;
    const Index filter_size = channels * window.area();
    const Index grain = std::min(task.grain, task.filters.size());
    const AlongAxes count{y.inputs, z.inputs, x.inputs};
    const ProductFactor left{
        .data = delta.data,
        .lines = pixel_loops(delta, out.samples, count),
        .terms = {{grain, 1},
                  {x.taps, -x.output_step * delta.channels()},
                  {z.taps, -z.output_step * delta.line_stride()},
                  {y.taps, -y.output_step * delta.row_stride()}},
        .leaf_stride = grain,
        .batches = {{task.groups, filters}},
        .first =
            delta.offset({y.first_output, 0, z.first_output, x.first_output}) + task.filters.begin};
    const ProductFactor right{.data = task.weights,
                              .lines = {{channels, window.area()}},
                              .terms = {{grain, filter_size},
                                        {x.taps, x.tap_step},
                                        {z.taps, window.position(0, z.tap_step, 0)},
                                        {y.taps, window.position(y.tap_step, 0, 0)}},
                              .leaf_stride = grain * filter_size,
                              .batches = {{task.groups, filters * filter_size}},
                              .first = task.filters.begin * filter_size +
                                       window.position(y.first_tap, z.first_tap, x.first_tap)};
    const ProductResult results{
        .data = out.data,
        .rows = pixel_loops(out, out.samples, count, strides_of(window)),
        .batches = {{task.groups, channels}},
        .first = out.offset({y.first_input, 0, z.first_input, x.first_input})};
    return {left, right, task.filters.size() * y.taps * z.taps * x.taps, results};
}

/// Computes [tap][channel][filter] for `leaves` of `samples` each, from leaf number `first` on.
RoundedProduct sample_leaves_product(const ConvWeightGradient& task, Index first, Index leaves,
                                     Index samples) {
    const Image& input = task.input;
    const Image& delta = task.delta;
    const SlidingWindow& window = task.window;
    const Index channels = input.channels() / task.groups;
    const Index filters = delta.channels() / task.groups;
    const Index taps = window.area() * channels;
    const Index width = taps * delta.channels();
    const Pixel start = delta.first_pixel(task.out.rows.begin, first * task.out.sample_grain);
    const AlongAxes row{1, delta.lines.size(), delta.box.columns.size()};
    return {
        .left = {.data = input.data,
                 .lines = window_loops(window, input, channels),
                 .terms = pixel_loops(input, samples, row, strides_of(window)),
                 .leaf_stride = window.rows.stride * input.row_stride(),
                 .batches = {{task.groups, channels}, {leaves, samples * input.sample_stride()}},
                 .first = input.offset(window_start(window, start))},
        .right = {.data = delta.data,
                  .lines = {{filters, 1}},
                  .terms = pixel_loops(delta, samples, row),
                  .leaf_stride = delta.row_stride(),
                  .batches = {{task.groups, filters}, {leaves, samples * delta.sample_stride()}},
                  .first = delta.offset(start)},
        .terms = task.out.rows.size() * samples * delta.row_pixels(),
        .out = {.data = task.out.sums,
                .rows = {{taps, delta.channels()}},
                .batches = {{task.groups, filters}, {leaves, width}},
                .first = first * width}};
}

}  // namespace

// Computes [pixel][filter], as one leaf.
void add_rounded(ProgramBuilder& program, const ConvForward& task) {
    const Image& input = task.input;
    const Image& out = task.output;
    if (out.size() == 0) return;
    const Index channels = input.channels() / task.groups;
    const Index filters = out.channels() / task.groups;
    const Index area = task.window.area();
    const Pixel first = window_start(task.window, out.first_pixel(out.box.rows.begin, 0));
    const ProductFactor left{
        .data = input.data,
        .lines = pixel_loops(input, out.samples, counts_of(out), strides_of(task.window)),
        .terms = window_loops(task.window, input, channels),
        .batches = {{task.groups, channels}},
        .first = input.offset(first)};
    const ProductFactor right{.data = task.weights,
                              .lines = {{filters, channels * area}},
                              .terms = {{channels, area}, {area, 1}},
                              .batches = {{task.groups, filters * channels * area}}};
    const ProductResult results{
        out.data, pixel_loops(out, out.samples, counts_of(out)), {{task.groups, filters}}};
    program.add(RoundedProduct{left, right, channels * area, results, task.bias, true});
}

void add_rounded(ProgramBuilder& program, const ConvInputGradient& task) {
    const Range filters = task.filters;
    if (filters.size() <= task.grain || filters.size() % task.grain == 0) {
        return task.window.for_each_phase(task.input_gradient.region(),
                                          [&](InputPhase y, InputPhase z, InputPhase x) {
                                              program.add(phase_product(task, y, z, x));
                                          });
    }
    // A short last leaf has other loops, so it is split off, one subtree at a time.
    const Index middle =
        filters.begin + halves({0, divide_up(filters.size(), task.grain)}).first.end * task.grain;
    const View result = program.program.view(task.input_gradient.data);
    const auto subtree = [&](Range its_filters) {
        const View sums = program.scratch(result.size());
        ConvInputGradient part = task;
        part.filters = its_filters;
        part.input_gradient.data = sums;
        add_rounded(program, part);
        return sums;
    };
    const View left = subtree({filters.begin, middle});
    program.add_values(left, subtree({middle, filters.end}), result);
}

void add_rounded(ProgramBuilder& program, const ConvWeightGradient& task) {
    const Index grain = task.out.sample_grain;
    const Index whole = task.delta.samples / grain;
    const Index rest = task.delta.samples % grain;
    if (whole > 0) program.add(sample_leaves_product(task, 0, whole, grain));
    if (rest > 0) program.add(sample_leaves_product(task, whole, 1, rest));
}

}  // namespace ganglion
