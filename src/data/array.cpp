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
    HeldArray(std::string name, std::vector<Index> shape, std::vector<Value> values)
        : Array(std::move(name), std::move(shape)), values_(std::move(values)) {}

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

}  // namespace

Array::Array(std::string name, std::vector<Index> shape)
    : name_(std::move(name)),
      shape_(std::move(shape)),
      width_(product(std::span(shape_).subspan(1))) {}

SharedArray hold(std::string name, std::vector<Index> shape, std::vector<float> values) {
    const auto bad = std::find_if(values.begin(), values.end(),
                                  [](float value) { return !std::isfinite(value); });
    if (bad != values.end()) {
        const Index width = std::ssize(values) / shape[0];
        const Index at = bad - values.begin();
        throw InputError(fmt::format("{}: sample {}, feature {} is not finite as a float32", name,
                                     at / width, at % width));
    }
    return std::make_shared<HeldArray<float>>(std::move(name), std::move(shape), std::move(values));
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
