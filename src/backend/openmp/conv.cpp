// Convolution and its input gradient, as implicit matrix products: a tile's rows are pixels at
// equal distances, its lanes are channels, and a table of offsets stands in for an im2col buffer.

#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/strips.hpp"

namespace ganglion {
namespace {

/// A loop over pixels, with its strides in the image that is read and in the one that is written.
struct PixelLoop {
    Index count;
    Index in;
    Index out;
};

/// out[pixel][channel] = the sum over t of in[pixel][offsets[t]] * weights[t][channel].
struct PixelProduct {
    const float* in;
    float* out;
    std::array<PixelLoop, 4> loops;  ///< over the rows, the samples, the lines and the columns
    Index terms;
    Index leaf;
    const Index* offsets;
    const float* bias = nullptr;
    Activation activation = Activation::identity;
};

class PixelMultiplier {
public:
    PixelMultiplier(const PixelProduct& product, const Strips& strips, const Kernels& kernels)
        : product_(product), strips_(strips), kernels_(kernels) {
        // A short line fills its tiles badly, so tiles then run along the longest loop instead.
        auto& loops = product_.loops;
        const auto shorter = [](const PixelLoop& a, const PixelLoop& b) {
            return a.count < b.count;
        };
        const auto longest = std::max_element(loops.begin(), loops.end(), shorter);
        if (loops[3].count < std::min(short_line, longest->count))
            std::rotate(longest, longest + 1, loops.end());
    }

    /// pack(strip, to, width) writes a strip's weights as [term][width].
    template <class Pack>
    void run(Team& team, Scratch& shared, Pack pack) {
        const Index height = product_.terms + 1;  // with the bias
        weights_ = shared.floats(strips_.lanes * height);
        team.run(std::ssize(strips_.list), strips_.lanes * height * stream_cost,
                 [&](Index i, Scratch&) {
                     const Strip& strip = strips_.list[i];
                     const Index width = strip.vectors * kernels_.lanes;
                     float* to = weights_ + strip.first_lane * height;
                     if (width != strip.channels.size()) std::fill_n(to, height * width, 0.0F);
                     pack(strip, to, width);
                     if (product_.bias != nullptr)
                         std::copy_n(product_.bias + strip.channels.begin, strip.channels.size(),
                                     to + product_.terms * width);
                 });

        const auto& loops = product_.loops;
        const Parts pieces(loops[3].count, longest_piece);
        const Index all_pieces = loops[0].count * loops[1].count * loops[2].count * pieces.size();
        const Index strip_floats = strips_.most_vectors * kernels_.lanes * height;
        const Parts blocks(std::ssize(strips_.list),
                           std::max<Index>(cached_floats / strip_floats, 1));
        const Index work =
            all_pieces * pieces.largest() * strips_.lanes * (product_.terms + stream_cost);
        team.split_finely(blocks.size() * all_pieces, work, [&](Range tasks, Scratch& scratch) {
            for (Index task = tasks.begin; task < tasks.end; ++task) {
                Index rest = task % all_pieces / pieces.size();
                const Range pixels = pieces[task % pieces.size()];
                const float* in = product_.in + pixels.begin * loops[3].in;
                float* out = product_.out + pixels.begin * loops[3].out;
                for (std::size_t loop = 3; loop-- > 0; rest /= loops[loop].count) {
                    in += rest % loops[loop].count * loops[loop].in;
                    out += rest % loops[loop].count * loops[loop].out;
                }
                run_piece(blocks[task / all_pieces], in, out, pixels.size(), scratch);
            }
        });
    }

private:
    static constexpr Index short_line = 10;
    static constexpr Index longest_piece = 528;
    /// A block of strips has about this many weights, which stay in L2 while it passes over pixels.
    static constexpr Index cached_floats = 1 << 17;

    void run_piece(Range block, const float* in, float* out, Index pixels, Scratch& scratch) const {
        for (Index i = block.begin; i < block.end; ++i)
            run_strip(strips_.list[i], in, out, pixels, scratch);
        if (product_.activation == Activation::identity) return;
        const Range channels{strips_.list[block.begin].channels.begin,
                             strips_.list[block.end - 1].channels.end};
        const Index distance = product_.loops[3].out;
        const Index together = distance == channels.size() ? pixels : 1;
        for (Index pixel = 0; pixel < pixels; pixel += together) {
            float* values = out + pixel * distance + channels.begin;
            kernels_.activate(product_.activation, values, values, together * channels.size());
        }
    }

    void run_strip(const Strip& strip, const float* in, float* out, Index pixels,
                   Scratch& scratch) const {
        const PixelLoop along = product_.loops[3];
        const Index terms = product_.terms;
        const Index width = strip.vectors * kernels_.lanes;
        const Index stack = stack_levels(divide_up(terms, product_.leaf)) * Kernels::most_rows *
                            kernels_.vectors * kernels_.lanes;
        const bool direct = width == strip.channels.size();
        Tile tile{.a_row = along.in,
                  .a_offsets = product_.offsets,
                  .b = weights_ + strip.first_lane * (terms + 1),
                  .b_term = width,
                  .terms = terms,
                  .leaf = product_.leaf,
                  .stack = scratch.floats(stack + pixels * width),
                  .out_row = direct ? along.out : width};
        if (product_.bias != nullptr) tile.bias = tile.b + terms * width;
        out += strip.channels.begin;
        float* sums = direct ? out : tile.stack + stack;
        const Tiles& tiles = strips_.tiles(strip.vectors, along.in);
        const Parts groups(pixels, tiles.tallest);
        for (Index group = 0; group < groups.size(); ++group) {
            const Range part = groups[group];
            tile.a = in + part.begin * along.in + strip.first_input;
            tile.out = sums + part.begin * tile.out_row;
            // Prefetch the window's last row for the pixels two tiles ahead, as it is not cached
            // yet.
            tile.prefetch = reinterpret_cast<const char*>(tile.a + product_.offsets[terms - 1] +
                                                          2 * part.size() * along.in);
            tile.prefetch_step = std::min<Index>(
                divide_up(part.size() * along.in * Index{sizeof(float)}, terms), 64);
            tiles.with_rows[part.size()](tile);
        }
        for (Index pixel = 0; !direct && pixel < pixels; ++pixel)
            std::copy_n(sums + pixel * width, strip.channels.size(), out + pixel * along.out);
    }

    PixelProduct product_;
    const Strips& strips_;
    const Kernels& kernels_;
    float* weights_ = nullptr;  ///< [strip][term, and then the bias][lane]
};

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
    PixelMultiplier(product, strips, kernels).run(team, shared, pack);
}

}  // namespace

void OpenmpBackend::conv_forward(const ConvForward& task) {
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
    PixelMultiplier(product, strips, kernels_)
        .run(team_, shared_, [&](const Strip& strip, float* to, Index width) {
            kernels_.transpose(task.weights + strip.channels.begin * taps, taps, to, width,
                               strip.channels.size(), taps);
        });
}

void OpenmpBackend::conv_input_gradient(const ConvInputGradient& task) {
    std::vector<std::array<InputPhase, 3>> phases;
    bool all_are_read = true;
    task.window.for_each_phase(task.input_gradient.region(),
                               [&](InputPhase y, InputPhase z, InputPhase x) {
                                   if (y.taps * z.taps * x.taps > 0)
                                       return phases.push_back({y, z, x});
                                   all_are_read = false;
                               });
    if (!all_are_read) zero(task.input_gradient.data, task.input_gradient.size());
    for (const auto& phase : phases) input_gradient_phase(task, phase, kernels_, team_, shared_);
}

}  // namespace ganglion
