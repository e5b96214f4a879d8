#include "data/array.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/resolve.hpp"
#include "machine/machine.hpp"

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
        prefetch_run(values_.data() + row * width() + columns.begin,
                     columns.size() * Index{sizeof(Value)});
    }

    bool has_bytes() const override { return sizeof(Value) == 1; }

private:
    std::vector<Value> values_;
};

class TurnedImages final : public Array {
public:
    TurnedImages(SharedArray images, const std::vector<Index>& stored, About about)
        : Array(images->name(), {stored[0], stored[3], stored[1], stored[2]}, std::move(about)),
          images_(std::move(images)),
          sample_(width()) {}

    void read(Index row, Range columns, float* out) const override {
        if (row != row_) images_->read(row, {0, width()}, sample_.data());
        row_ = row;
        const Index channels = shape()[1];
        const Index pixels = width() / channels;
        for (Index channel = columns.begin / pixels; channel * pixels < columns.end; ++channel) {
            const Range run = intersect(Range{0, pixels}, columns.shifted(-channel * pixels));
            for (Index pixel = run.begin; pixel < run.end; ++pixel)
                *out++ = sample_[pixel * channels + channel];
        }
    }

    void prefetch(Index row, Range /*columns*/) const override {
        images_->prefetch(row, {0, width()});
    }
    void read_ahead(Index row) const override { images_->read_ahead(row); }
    bool has_bytes() const override { return images_->has_bytes(); }

private:
    SharedArray images_;
    mutable std::vector<float> sample_;  ///< the latest, since a rank reads several runs of one
    mutable Index row_ = -1;
};

}  // namespace

SharedArray channels_first(const SharedArray& images) {
    if (images->shape().size() != 4)
        throw InputError(images->name() + " is not [samples, rows, columns, channels]");
    const std::string& earlier = images->about().note;
    return std::make_shared<TurnedImages>(
        images, images->shape(),
        Array::About{.note = (earlier.empty() ? images->name() + ":" : earlier + ";") +
                             " its images have their channels last, and are turned"});
}

void require_finite(const std::string& name, std::span<const float> values, Index first,
                    Index width) {
    const auto bad = std::find_if(values.begin(), values.end(),
                                  [](float value) { return !std::isfinite(value); });
    if (bad == values.end()) return;
    const Index at = first + (bad - values.begin());
    throw InputError(fmt::format("{}: sample {}, feature {} is not finite as a float32", name,
                                 at / width, at % width));
}

Array::Array(std::string name, std::vector<Index> shape, About about)
    : name_(std::move(name)),
      shape_(std::move(shape)),
      width_(product(std::span(shape_).subspan(1))),
      about_(std::move(about)) {}

SharedArray hold(std::string name, std::vector<Index> shape, std::vector<float> values,
                 Array::About about) {
    require_finite(name, values, 0, std::ssize(values) / shape[0]);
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
