#include "data/array.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/graph.hpp"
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
        std::copy_n(start_of(row, columns), columns.size(), out);
    }

    void read(Index row, Range columns, double* out) const override {
        std::copy_n(start_of(row, columns), columns.size(), out);
    }

    void read_list(Range places, float* out) const override { read(0, places, out); }
    KeptType kept_type() const override {
        if (sizeof(Value) == 1) return KeptType::byte;
        return sizeof(Value) == 4 ? KeptType::float32 : KeptType::float64;
    }

    void prefetch(Index row, Range columns) const override {
        prefetch_run(start_of(row, columns), columns.size() * Index{sizeof(Value)});
    }

private:
    const Value* start_of(Index row, Range columns) const {
        return values_.data() + row * width() + columns.begin;
    }

    std::vector<Value> values_;
};

class ChannelsFirstArray final : public DerivedArray<ChannelsFirstArray> {
public:
    using DerivedArray::DerivedArray;

    void compute(Index row, Range columns, float* out) const {
        reorder(narrow_, row, columns, out);
    }
    void compute(Index row, Range columns, double* out) const {
        reorder(precise_, row, columns, out);
    }

    void prefetch(Index row, Range /*columns*/) const override {
        source_->prefetch(row, {0, width()});
    }

private:
    /// The image that was read last. It is kept because a rank reads several ranges of each.
    template <class Value>
    struct Latest {
        std::vector<Value> values;
        Index row = -1;
    };

    template <class Value>
    void reorder(Latest<Value>& image, Index row, Range columns, Value* out) const {
        image.values.resize(width());
        if (row != image.row) source_->read(row, {0, width()}, image.values.data());
        image.row = row;
        const Index channels = shape()[1];
        const Index pixels = width() / channels;
        for (Index channel = columns.begin / pixels; channel * pixels < columns.end; ++channel) {
            const Range run = intersect(Range{0, pixels}, columns.shifted(-channel * pixels));
            for (Index pixel = run.begin; pixel < run.end; ++pixel)
                *out++ = image.values[pixel * channels + channel];
        }
    }

    mutable Latest<float> narrow_;
    mutable Latest<double> precise_;
};

}  // namespace

KeptType ReadMode::kept(KeptType stored, const std::vector<Index>& shape) const {
    if (stored == KeptType::byte) return gaps ? KeptType::float32 : stored;
    const bool one_column = !shape.empty() && product(shape) == shape[0];
    return precise || one_column ? stored : KeptType::float32;
}

void Array::About::remark(const std::string& name, const std::string& finding) {
    note += note.empty() ? name + ": " + finding : "; " + finding;
}

Array::Array(std::string name, std::vector<Index> shape, About about)
    : name_(std::move(name)),
      shape_(std::move(shape)),
      width_(product(std::span(shape_).subspan(1))),
      about_(std::move(about)) {}

void refuse_value(const std::string& name, double value, Index position, Index width) {
    throw InputError(fmt::format(
        "{}: sample {}, feature {} is not finite as a float32; {}", name, position / width,
        position % width, std::isnan(value) ? gap_remedy : "correct it, or remove the sample"));
}

ArrayBuilder::ArrayBuilder(std::string name, std::vector<Index> shape, KeptType stored,
                           ReadMode mode)
    : name_(std::move(name)), shape_(std::move(shape)), mode_(mode) {
    const KeptType kept = mode.kept(stored, shape_);
    const Index count = checked_size(name_, shape_, bytes_of(kept));
    if (kept == KeptType::float32) values_.emplace<std::vector<float>>();
    if (kept == KeptType::float64) values_.emplace<std::vector<double>>();
    std::visit([&](auto& values) { values.reserve(count); }, values_);
}

void ArrayBuilder::add(double value) {
    std::visit(
        [&]<class Value>(std::vector<Value>& values) {
            if (!is_usable(value, mode_))
                refuse_value(name_, value, std::ssize(values), product(shape_) / shape_[0]);
            values.push_back(static_cast<Value>(value));
        },
        values_);
}

SharedArray ArrayBuilder::finish(Array::About about) {
    return std::visit(
        [&]<class Value>(std::vector<Value>& values) -> SharedArray {
            return std::make_shared<HeldArray<Value>>(name_, shape_, std::move(values),
                                                      std::move(about));
        },
        values_);
}

SharedArray hold(std::string name, std::vector<Index> shape, std::vector<float> values) {
    for (Index i = 0; i < std::ssize(values); ++i) {
        if (!std::isfinite(values[i]))
            refuse_value(name, values[i], i, std::ssize(values) / shape[0]);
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
    require_memory_to_read(fmt::format("{}, of the shape {},", name, format_list(shape)),
                           size * static_cast<double>(value_bytes));
    if (shape[0] > size_limit) {
        throw InputError(fmt::format("{} has {}, and the limit is {}", name,
                                     counted(shape[0], "sample"), format_count(size_limit)));
    }
    return product(shape);
}

void require_memory_to_read(const std::string& name, double bytes) {
    constexpr double always_available = 1 << 20;  // asking the system takes time
    if (bytes <= always_available) return;
    const double room = available_memory();
    if (bytes <= room) return;
    throw InputError(fmt::format(
        "not enough memory: reading {} needs at least {}, but only {} is available {}. Allow more, "
        "or store the data as contiguous HDF5, which is streamed",
        name, format_bytes(bytes), format_bytes(std::max(room, 0.0)),
        free_address_space() < free_node_memory() ? "under ulimit -v or -d" : "on this node"));
}

SharedArray channels_first(const SharedArray& images) {
    if (images->shape().size() < 3 || images->shape().size() > 5)
        throw InputError(images->name() + " is not [samples, rows, columns, channels]");
    Array::About about{.note = images->about().note};
    about.remark(images->name(), "its images have their channels last, and are reordered");
    std::vector<Index> shape = images->shape();
    std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
    return std::make_shared<ChannelsFirstArray>(images, shape, std::move(about));
}

}  // namespace ganglion
