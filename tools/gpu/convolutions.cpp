#include <cstring>

#include <fmt/ranges.h>
#include <ganglion/error.hpp>

#include "tests/support/kernel_trials.hpp"
#include "tools/gpu/tile_timing.hpp"

namespace ganglion::gpu_check {
namespace {

constexpr int widest_conv_tile = 64;

/// Random arrays on the GPU, which live as long as this does.
class Arrays {
public:
    explicit Arrays(Backend& gpu) : gpu_(gpu) {}

    std::span<float> floats(Index count) {
        held_.push_back(testing::uploaded(gpu_, testing::Draws(count).reals(count)));
        return std::span(held_.back().get(), count);
    }

    Image image(Index samples, Index channels, const Region& region) {
        Image made{nullptr, {{0, channels}, region.rows, region.columns}, samples};
        made.data = floats(made.size()).data();
        return made;
    }

private:
    Backend& gpu_;
    std::vector<Buffer> held_;
};

std::span<float> values_of(const Image& image) { return std::span(image.data.get(), image.size()); }

/// Like time_tiles(), and throws unless all tiles give the same bits.
std::vector<double> time_checked(Backend& gpu, double seconds, const std::function<void()>& product,
                                 std::span<float> results) {
    std::vector<float> first;
    const auto check = [&](const std::vector<float>& found) {
        if (first.empty()) first = found;
        if (std::memcmp(first.data(), found.data(), results.size_bytes()) != 0)
            throw RunError("a convolution's bits depend on the shape of its tiles");
    };
    return time_tiles(gpu, widest_conv_tile, seconds, product, results, check);
}

void print_row(const ConvolutionCase& layer, const char* product, Index multiply_adds,
               const std::vector<double>& times) {
    fmt::print("| {0} × {1} × {1}, {2} ", layer.channels, layer.side, layer.samples);
    fmt::print("| {0} of {1} × {1}, stride {2} ", layer.filters, layer.kernel, layer.stride);
    fmt::print("| {} | {:.0f} |", product, 1e6 * times[0]);
    for (const double time : times)
        fmt::print(" {:.1f} |", 2e-12 * static_cast<double>(multiply_adds) / time);
    fmt::print("\n");
}

void time_convolution(Backend& gpu, const ConvolutionCase& layer, double seconds) {
    const Index samples = layer.samples;
    const Sliding axis{layer.kernel, layer.stride, layer.kernel / 2};
    const SlidingWindow window{axis, {}, axis};
    const auto square = [](Index side) { return Region{{0, side}, {0, 1}, {0, side}}; };
    const Region in = square(layer.side);
    const Region out = square(divide_up(layer.side, layer.stride));
    const Index taps = layer.channels * window.area();
    Arrays arrays(gpu);
    const float* const weights = arrays.floats(layer.filters * taps).data();
    const float* const bias = arrays.floats(layer.filters).data();
    const Image input = arrays.image(samples, layer.channels, window.inputs(out));
    const Image output = arrays.image(samples, layer.filters, out);
    const Image delta = arrays.image(samples, layer.filters, window.outputs(in));
    const Image gradient = arrays.image(samples, layer.channels, in);
    const std::span<float> found = arrays.floats((taps + 1) * layer.filters);
    const RowSums sums{out.rows, samples, found.data(), std::ssize(found)};
    const Index grain = std::clamp<Index>(layer.filters / 8, 1, 32);

    const auto row = [&](const char* name, std::span<float> results, const auto& product) {
        print_row(layer, name, output.size() * taps, time_checked(gpu, seconds, product, results));
    };
    row("forward", values_of(output), [&] {
        gpu.run(ConvForward{window, input, output, weights, bias, Activation::relu});
    });
    row("input gradient", values_of(gradient), [&] {
        gpu.run(ConvInputGradient{window, delta, gradient, weights, {0, layer.filters}, grain});
    });
    row("weight gradient", found, [&] {
        gpu.run(ConvWeightGradient{window, input, output, sums});
    });
}

}  // namespace

void time_convolutions(std::span<const ConvolutionCase> layers, double seconds) {
    const auto gpu = make_backend({.backend = BackendKind::cuda});
    fmt::print("Convolutions in TFLOP/s, by the shape of their tiles:\n\n");
    print_table_head({"Input, batch", "Filters", "Product", "Default, µs"}, widest_conv_tile);
    for (const ConvolutionCase& layer : layers) time_convolution(*gpu, layer, seconds);
}

}  // namespace ganglion::gpu_check
