#include "data/image_resize.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "backend/random.hpp"

namespace ganglion {
namespace {

double filter_weight(ImageFilter filter, double distance) {
    const double x = std::abs(distance);
    if (filter == ImageFilter::bilinear) return x < 1 ? 1 - x : 0;
    if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
    return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

/// The arithmetic of a weighted sum of pixels.
template <class Value>
struct PixelSum {
    using Number = double;
    static constexpr Number start = 0;
    static Number weight(double exact) { return exact; }
    static Value finish(Number sum) { return static_cast<Value>(sum); }
};

/// Bytes are summed in fixed point, and rounded after each axis.
template <>
struct PixelSum<std::uint8_t> {
    using Number = std::int32_t;
    static constexpr int fraction_bits = 22;
    static constexpr Number start = 1 << (fraction_bits - 1);
    static Number weight(double exact) {
        return static_cast<Number>(exact * (1 << fraction_bits) + (exact < 0 ? -0.5 : 0.5));
    }
    static std::uint8_t finish(Number sum) {
        return static_cast<std::uint8_t>(std::clamp(sum >> fraction_bits, 0, 255));
    }
};

/// The weights that make one pixel from consecutive pixels along an axis.
template <class Value>
struct FilterTaps {
    Index first = 0;
    std::vector<typename PixelSum<Value>::Number> weights{};
};

template <class Value>
std::vector<FilterTaps<Value>> filter_taps(const AxisCut& cut, ImageFilter filter) {
    const double scale = static_cast<double>(cut.taken.size()) / static_cast<double>(cut.length);
    const double stretch = std::max(scale, 1.0);
    const double reach = (filter == ImageFilter::bilinear ? 1 : 2) * stretch;
    std::vector<FilterTaps<Value>> all;
    std::vector<double> exact;
    for (Index pixel = cut.kept.begin; pixel < cut.kept.end; ++pixel) {
        const double centre = (static_cast<double>(pixel) + 0.5) * scale;
        const Range reached{static_cast<Index>(std::floor(centre - reach + 0.5)),
                            static_cast<Index>(std::floor(centre + reach + 0.5))};
        const Range near =
            scale == 1 ? Range{pixel, pixel + 1} : intersect(reached, {0, cut.taken.size()});
        exact.clear();
        for (Index i = near.begin; i < near.end; ++i)
            exact.push_back(
                filter_weight(filter, (static_cast<double>(i) - centre + 0.5) * (1 / stretch)));
        const double total = std::accumulate(exact.begin(), exact.end(), 0.0);
        all.push_back({cut.taken.begin + near.begin});
        for (const double each : exact)
            all.back().weights.push_back(PixelSum<Value>::weight(each / total));
    }
    return all;
}

/// Filters along the rows, and then down the columns. Only the pixels that are kept are computed.
template <class Value>
Picture<Value> cut_picture(const Picture<Value>& image, const ImageCut& cut, ImageFilter filter) {
    using Sum = PixelSum<Value>;
    const auto across = filter_taps<Value>(cut.columns, filter);
    const auto down = filter_taps<Value>(cut.rows, filter);
    const Index width = std::ssize(across);
    const Range lines{down.front().first, down.back().first + std::ssize(down.back().weights)};
    Picture<Value> result{{image.shape.channels, std::ssize(down), width}, {}};
    result.values.resize(result.shape.size());
    std::vector<Value> narrow(lines.size() * width);
    std::vector<typename Sum::Number> sums(width);
    Value* out = result.values.data();
    for (Index channel = 0; channel < image.shape.channels; ++channel) {
        Value* next = narrow.data();
        for (Index line = lines.begin; line < lines.end; ++line) {
            const Value* in =
                &image.values[(channel * image.shape.rows + line) * image.shape.columns];
            for (const auto& [first, weights] : across)
                *next++ = Sum::finish(
                    std::inner_product(weights.begin(), weights.end(), in + first, Sum::start));
        }
        for (const auto& [first, weights] : down) {
            std::fill(sums.begin(), sums.end(), Sum::start);
            const Value* in = &narrow[(first - lines.begin) * width];
            for (const auto weight : weights) {
                for (Index x = 0; x < width; ++x) sums[x] += weight * in[x];
                in += width;
            }
            out = std::transform(sums.begin(), sums.end(), out, Sum::finish);
        }
    }
    return result;
}

Range middle_range(Index total, Index size) { return Range{0, size}.shifted((total - size) / 2); }

/// The rows and columns of a part with a random area, and a ratio of sides from 3/4 to 4/3. If ten
/// tries give none that fits, it is the largest part at the centre that has such a ratio.
std::array<Range, 2> random_part(Shape image, const RandomCrop& crop) {
    const RandomStream stream(crop.seed, Purpose::augment);
    for (Index attempt = 0; attempt < 10; ++attempt) {
        const auto bits = stream.block(attempt, 0);
        const double area = static_cast<double>(image.pixels()) *
                            (crop.areas[0] + (crop.areas[1] - crop.areas[0]) * bits[0] * 0x1p-32);
        const double ratio = math::exp((bits[1] * 0x1p-31 - 1) * math::log(4.0 / 3));
        const Index rows = std::llround(std::sqrt(area / ratio));
        const Index columns = std::llround(std::sqrt(area * ratio));
        if (rows < 1 || rows > image.rows || columns < 1 || columns > image.columns) continue;
        return {Range{0, rows}.shifted(bits[2] % (image.rows - rows + 1)),
                Range{0, columns}.shifted(bits[3] % (image.columns - columns + 1))};
    }
    return {middle_range(image.rows, std::min(image.rows, (4 * image.columns + 1) / 3)),
            middle_range(image.columns, std::min(image.columns, (4 * image.rows + 1) / 3))};
}

}  // namespace

ImageCut ImageFraming::centre_cut(Shape image) const {
    std::array sides{image.rows, image.columns};
    if (resize.size() == 2) sides = {resize[0], resize[1]};
    if (resize.size() == 1) {
        for (Index& side : sides) side = side * resize[0] / std::min(image.rows, image.columns);
    }
    const std::array kept = crop.empty() ? sides : std::array{crop.front(), crop.back()};
    return {{{0, image.rows}, sides[0], middle_range(sides[0], kept[0])},
            {{0, image.columns}, sides[1], middle_range(sides[1], kept[1])}};
}

void ImageFraming::check(const std::string& name, Shape image) const {
    const auto [rows, columns] = centre_cut(image);
    const bool is_enough = rows.kept.size() <= rows.length && columns.kept.size() <= columns.length;
    if (is_enough && rows.kept.size() == result.rows && columns.kept.size() == result.columns)
        return;
    throw InputError(fmt::format(
        "{} has {}x{} pixels{}, but {}x{} are needed; {}", name, image.rows, image.columns,
        resize.empty() ? "" : fmt::format(", or {}x{} once resized", rows.length, columns.length),
        result.rows, result.columns,
        resize.empty() ? (crop.empty() ? "set data.resize and data.crop in the model's job"
                                       : "set data.resize in the model's job")
        : is_enough    ? "set data.crop in the model's job"
                       : "data.resize must not be less than data.crop"));
}

template <class Value>
Picture<Value> ImageFraming::apply(const Picture<Value>& image,
                                   const std::optional<RandomCrop>& random) const {
    const StandardFloatMode mode;
    if (!random) return cut_picture(image, centre_cut(image.shape), filter);
    const auto [rows, columns] = random_part(image.shape, *random);
    return cut_picture(
        image,
        {{rows, result.rows, {0, result.rows}}, {columns, result.columns, {0, result.columns}}},
        filter);
}

template Picture<std::uint8_t> ImageFraming::apply(const Picture<std::uint8_t>&,
                                                   const std::optional<RandomCrop>&) const;
template Picture<float> ImageFraming::apply(const Picture<float>&,
                                            const std::optional<RandomCrop>&) const;

}  // namespace ganglion
