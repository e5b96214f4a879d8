// Convolution and its input gradient, as implicit matrix products: a tile's rows are neighbouring
// pixels, its lanes are channels, and a table of offsets stands in for an im2col buffer.

#include "backend/openmp/lines.hpp"
#include "backend/openmp/openmp_backend.hpp"

namespace ganglion {
namespace {

/// out[pixel][channel] = the sum over t of in[pixel * in_pixel + offsets[t]] * weights[t][channel],
/// for the pixels of a line.
struct LineProduct {
    Index channels;
    Index terms;
    Index leaf;
    const Index* offsets;
    const float* weights;  ///< [terms][channels rounded up to whole vectors]
    const float* bias;     ///< rounded up likewise; may be null
    Index in_pixel;
    Index out_pixel;

    void run(const Kernels& kernels, const float* in, float* out, Index pixels,
             Scratch& scratch) const {
        const Index padded = round_up(channels, kernels.lanes);
        const Index stack = stack_levels(divide_up(terms, leaf)) * Kernels::most_rows *
                            kernels.vectors * kernels.lanes;
        const bool direct = padded == channels;
        Tile tile{.a_row = in_pixel,
                  .a_offsets = offsets,
                  .b_term = padded,
                  .terms = terms,
                  .leaf = leaf,
                  .stack = scratch.floats(stack + pixels * padded),
                  .out_row = direct ? out_pixel : padded};
        float* sums = direct ? out : tile.stack + stack;
        const Parts strips(padded / kernels.lanes, kernels.vectors);
        for (Index strip = 0; strip < strips.size(); ++strip) {
            const Range vectors = strips[strip];
            const Index first = vectors.begin * kernels.lanes;
            tile.b = weights + first;
            tile.bias = bias != nullptr ? bias + first : nullptr;
            const Tiles& tiles = kernels.tiles(vectors.size(), in_pixel);
            const Parts groups(pixels, tiles.tallest);
            for (Index group = 0; group < groups.size(); ++group) {
                const Range part = groups[group];
                tile.a = in + part.begin * in_pixel;
                tile.out = sums + part.begin * tile.out_row + first;
                // Prefetch the window's last row for the pixels two tiles ahead, as it is not
                // cached yet.
                tile.prefetch = reinterpret_cast<const char*>(tile.a + offsets[terms - 1] +
                                                              2 * part.size() * in_pixel);
                tile.prefetch_step =
                    divide_up(part.size() * in_pixel * Index{sizeof(float)}, terms);
                tiles.with_rows[part.size()](tile);
            }
        }
        for (Index pixel = 0; !direct && pixel < pixels; ++pixel)
            std::copy_n(sums + pixel * padded, channels, out + pixel * out_pixel);
    }
};

/// Counts the kernel positions that reach inputs with (index + padding) % stride == phase.
Index taps_of(const Sliding& sliding, Index phase) {
    return std::max<Index>(divide_up(sliding.kernel - phase, sliding.stride), 0);
}

/// Computes the input gradient as one product for each pair of row and column phases. Its terms run
/// over the filters, and within each filter over that phase's taps.
class InputGradient {
public:
    InputGradient(const ConvInputGradient& task, const Kernels& kernels, Scratch& shared)
        : task_(task),
          kernels_(kernels),
          down_(Sliding::down(task.window)),
          across_(Sliding::across(task.window)),
          channels_(task.input_gradient.channels()),
          padded_(round_up(channels_, kernels.lanes)),
          weights_(shared.floats(task.filters.size() * task.window.kernel.size() * padded_)),
          offsets_(shared.offsets(task.filters.size() * task.window.kernel.size())) {
        const Index area = task.window.kernel.size();
        for (Index filter = 0; filter < task.filters.size(); ++filter) {
            const float* weights = task.weights + (task.filters.begin + filter) * channels_ * area;
            if (task.window.stride.size() == 1)
                kernels.transpose(weights, area, weights_ + filter * area * padded_, padded_,
                                  channels_, area);
            for (Index tap = 0; tap < area; ++tap)
                place_tap(filter, tap / across_.kernel, tap % across_.kernel, weights + tap);
        }
    }

    void run_line(Index y, Index sample, Scratch& scratch) const {
        const Index columns = task_.input_gradient.box.columns.end;
        const Index row_phase = (y + down_.padding) % down_.stride;
        float* line = task_.input_gradient.at(y, sample, 0);
        if (down_.stride > down_.kernel || across_.stride > across_.kernel)
            std::fill_n(line, columns * channels_, 0.0F);
        for (Index x = 0; x < std::min(across_.stride, columns); ++x) {
            const Index column_phase = (x + across_.padding) % across_.stride;
            const Index taps = taps_of(down_, row_phase) * taps_of(across_, column_phase);
            if (taps == 0) continue;
            const Index first = first_term(row_phase, column_phase);
            const LineProduct product{channels_,
                                      task_.filters.size() * taps,
                                      task_.grain * taps,
                                      offsets_ + first,
                                      weights_ + first * padded_,
                                      nullptr,
                                      task_.delta.channels(),
                                      across_.stride * channels_};
            product.run(kernels_,
                        task_.delta.at((y + down_.padding) / down_.stride, sample,
                                       (x + across_.padding) / across_.stride),
                        line + x * channels_, divide_up(columns - x, across_.stride), scratch);
        }
    }

private:
    Index first_term(Index row_phase, Index column_phase) const {
        Index taps = 0;
        for (Index phase = 0; phase < row_phase; ++phase)
            taps += taps_of(down_, phase) * across_.kernel;
        for (Index phase = 0; phase < column_phase; ++phase)
            taps += taps_of(down_, row_phase) * taps_of(across_, phase);
        return taps * task_.filters.size();
    }

    void place_tap(Index filter, Index y, Index x, const float* weights) const {
        const Index row_phase = y % down_.stride;
        const Index column_phase = x % across_.stride;
        const Index up = y / down_.stride;
        const Index left = x / across_.stride;
        const Index term =
            first_term(row_phase, column_phase) +
            (filter * taps_of(down_, row_phase) + up) * taps_of(across_, column_phase) + left;
        offsets_[term] = task_.filters.begin + filter - up * task_.delta.row_stride() -
                         left * task_.delta.channels();
        float* row = weights_ + term * padded_;
        for (Index c = 0; task_.window.stride.size() > 1 && c < channels_; ++c)
            row[c] = weights[c * task_.window.kernel.size()];
        std::fill(row + channels_, row + padded_, 0.0F);
    }

    const ConvInputGradient& task_;
    const Kernels& kernels_;
    Sliding down_;
    Sliding across_;
    Index channels_;
    Index padded_;
    float* weights_;
    Index* offsets_;
};

}  // namespace

void OpenmpBackend::conv_forward(const ConvForward& task) {
    const Sliding down = Sliding::down(task.window);
    const Sliding across = Sliding::across(task.window);
    const Index channels = task.input.channels();
    const Index filters = task.output.channels();
    const Index taps = channels * task.window.kernel.size();
    const Index padded = round_up(filters, kernels_.lanes);
    float* weights = shared_.floats((taps + 1) * padded);
    if (padded != filters) std::fill_n(weights, (taps + 1) * padded, 0.0F);
    team_.split(taps, filters * stream_cost, [&](Range part) {
        kernels_.transpose(task.weights + part.begin, taps, weights + part.begin * padded, padded,
                           filters, part.size());
    });
    std::copy_n(task.bias, filters, weights + taps * padded);
    Index* const offsets = shared_.offsets(taps);
    for (Index channel = 0, tap = 0; channel < channels; ++channel) {
        for (Index y = 0; y < down.kernel; ++y) {
            for (Index x = 0; x < across.kernel; ++x)
                offsets[tap++] = y * task.input.row_stride() + x * channels + channel;
        }
    }
    const LineProduct product{filters,
                              taps,
                              input_leaf,
                              offsets,
                              weights,
                              weights + taps * padded,
                              across.stride * channels,
                              filters};
    const Index work = task.output.size() / filters * padded * taps;
    for_each_line(team_, task.output, work, [&](Index row, Index sample, Scratch& scratch) {
        float* line = task.output.at(row, sample, 0);
        product.run(kernels_, task.input.at(down.first_input(row), sample, across.first_input(0)),
                    line, task.output.box.columns.size(), scratch);
        if (task.activation != Activation::identity)
            kernels_.activate(task.activation, line, line, task.output.sample_stride());
    });
}

void OpenmpBackend::conv_input_gradient(const ConvInputGradient& task) {
    const InputGradient gradient(task, kernels_, shared_);
    const Index work = task.input_gradient.size() * task.filters.size() *
                       divide_up(task.window.kernel.size(), task.window.stride.size());
    for_each_line(team_, task.input_gradient, work, [&](Index y, Index sample, Scratch& scratch) {
        gradient.run_line(y, sample, scratch);
    });
}

}  // namespace ganglion
