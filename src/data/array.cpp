#include "data/array.hpp"

#include <cmath>

#include <fmt/core.h>
#include <ganglion/error.hpp>

#include "comm/machine.hpp"
#include "model/resolve.hpp"
#include "model/text.hpp"

namespace ganglion {
namespace {

template <class Value>
class HeldArray final : public Array {
public:
    HeldArray(std::string name, std::vector<Index> shape, std::vector<Value> values,
              About about = {})
        : Array(std::move(name), std::move(shape), std::move(about)), values_(std::move(values)) {}

    void read(Index row, Range columns, float* out) const override {
        std::copy_n(values_.data() + row * width() + columns.begin, columns.size(), out);
    }

    void prefetch(Index row, Range columns) const override {
        constexpr Index line = 64 / sizeof(Value);
        // The processor follows a longer run by itself.
        const Index end = std::min(columns.end, columns.begin + 16 * line);
        for (Index column = columns.begin; column < end; column += line)
            __builtin_prefetch(values_.data() + row * width() + column);
    }

private:
    std::vector<Value> values_;
};

template <class Value>
SharedArray turned(const Array& images, Array::About about) {
    const std::vector<Index>& stored = images.shape();
    const Index channels = stored[3];
    const Index pixels = stored[1] * stored[2];
    std::vector<Value> values(checked_size(images.name(), stored, sizeof(Value)));
    std::vector<float> row(images.width());
    for (Index sample = 0; sample < images.rows(); ++sample) {
        images.read(sample, {0, images.width()}, row.data());
        for (Index i = 0; i < images.width(); ++i)
            values[sample * images.width() + i % channels * pixels + i / channels] =
                static_cast<Value>(row[i]);
    }
    return std::make_shared<HeldArray<Value>>(
        images.name(), std::vector{stored[0], channels, stored[1], stored[2]}, std::move(values),
        std::move(about));
}

}  // namespace

SharedArray channels_first(const SharedArray& images) {
    if (images->shape().size() != 4)
        throw InputError(images->name() + " is not [samples, rows, columns, channels]");
    const Array::About about{
        .note = images->name() + ": images are stored with their channels last, and are turned"};
    const bool bytes = dynamic_cast<const HeldArray<std::uint8_t>*>(images.get()) != nullptr;
    return bytes ? turned<std::uint8_t>(*images, about) : turned<float>(*images, about);
}

Array::Array(std::string name, std::vector<Index> shape, About about)
    : name_(std::move(name)),
      shape_(std::move(shape)),
      width_(product(std::span(shape_).subspan(1))),
      about_(std::move(about)) {}

SharedArray hold(std::string name, std::vector<Index> shape, std::vector<float> values,
                 Array::About about) {
    const auto bad = std::find_if(values.begin(), values.end(),
                                  [](float value) { return !std::isfinite(value); });
    if (bad != values.end()) {
        const Index width = std::ssize(values) / shape[0];
        const Index at = bad - values.begin();
        throw InputError(fmt::format("{}: sample {}, feature {} is not finite as a float32", name,
                                     at / width, at % width));
    }
    return std::make_shared<HeldArray<float>>(std::move(name), std::move(shape), std::move(values),
                                              std::move(about));
}

SharedArray hold(std::string name, std::vector<Index> shape, std::vector<std::uint8_t> values) {
    return std::make_shared<HeldArray<std::uint8_t>>(std::move(name), std::move(shape),
                                                     std::move(values));
}

Index checked_size(const std::string& name, const std::vector<Index>& shape, Index value_bytes) {
    if (shape.empty() || shape[0] <= 0) throw InputError(name + " has no samples");
    double size = 1;
    for (const Index extent : shape) size *= static_cast<double>(extent);
    if (size <= 0) throw InputError(name + " has samples with no values");
    const double bytes = size * static_cast<double>(value_bytes);
    if (bytes > available_memory() || shape[0] > size_limit) {
        throw InputError(fmt::format("not enough memory: {} has the shape {}, which takes {}", name,
                                     format_list(shape), format_bytes(bytes)));
    }
    return product(shape);
}

}  // namespace ganglion
