#pragma once

#include <cmath>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <ganglion/dataset.hpp>

namespace ganglion {

/// The narrowest type that holds all that an array keeps of its values.
enum class KeptType { byte, float32, float64 };

constexpr Index bytes_of(KeptType kept_type) {
    return kept_type == KeptType::byte ? 1 : kept_type == KeptType::float32 ? 4 : 8;
}

/// What a reader must keep of a file's values.
struct ReadMode {
    bool precise = false;  ///< keep the digits that float32 would lose
    bool gaps = false;     ///< read a missing value as NaN, and do not refuse it
    bool tokens = false;   ///< they may stay in any large file, and one list of them has no limit

    /// How to keep an array of `shape` whose file has the type `stored`. A single column
    /// always keeps its digits, because it may hold classes that are large whole numbers.
    KeptType kept(KeptType stored, const std::vector<Index>& shape) const;
};

/// Neighbouring columns of a row that all have one value.
struct ValueRun {
    Range columns;
    double value;
};

/// Numbers with a row for each sample, wherever they came from and however they are kept.
class Array {
public:
    /// What a file says about its numbers.
    struct About {
        std::vector<std::string> columns{};
        std::vector<std::string> classes{};
        std::vector<std::string> ids{};
        std::string note{};  ///< tells the user how the file was read
        /// The value that stands for each of `classes`. If it is empty, they count from 0.
        std::vector<double> class_codes{};
        bool numeric_classes = false;  ///< as in DataNames
        std::string alphabet{};        ///< the same
        bool is_one_text = false;      ///< the rows are consecutive windows of it
        bool is_packed = false;        ///< a row may have several examples
        /// Until they are spread, these columns hold positions in their lists of values.
        std::vector<Categories> categories{};
        std::vector<double> fill{};      ///< what has taken the place of missing values
        TargetScaling target_scaling{};  ///< what has been applied
        bool decimal_commas = false;     ///< as in DataNames

        /// Appends a finding to the note of the array `name`.
        void remark(const std::string& name, const std::string& finding);
    };

    Array(std::string name, std::vector<Index> shape, About about);
    Array(const Array&) = delete;
    Array& operator=(const Array&) = delete;
    virtual ~Array() = default;

    /// What messages call it, such as "data.h5:/x".
    const std::string& name() const { return name_; }
    const std::vector<Index>& shape() const { return shape_; }
    const About& about() const { return about_; }
    Index rows() const { return shape_[0]; }
    Index width() const { return width_; }

    virtual void read(Index row, Range columns, float* out) const = 0;
    /// The same values before they are rounded to float32, as far as kept_type() keeps them.
    virtual void read(Index row, Range columns, double* out) const = 0;
    /// Consecutive values of an array that has one axis.
    virtual void read_list(Range places, float* out) const {
        for (Index place = places.begin; place < places.end; ++place) read(place, {0, 1}, out++);
    }
    virtual KeptType kept_type() const = 0;

    /// Whether most values are zeros that no file holds, as when categories are spread. Work on all
    /// the rows of such an array uses read_runs, whose time does not grow with those zeros.
    virtual bool is_sparse() const { return false; }
    /// Gives a sparse array's row as runs, in order. The columns that no run covers are 0.
    virtual void read_runs(Index /*row*/, std::vector<ValueRun>& /*runs*/) const {}

    /// A hint that these values will be read soon, and should be in the processor's cache.
    virtual void prefetch(Index /*row*/, Range /*columns*/) const {}
    /// A hint that this row will be read in the next step, and should be fetched from the disk.
    virtual void read_ahead(Index /*row*/) const {}
    /// The array whose values enter a dataset's digest in place of this one's.
    virtual const Array& digested() const { return *this; }

private:
    std::string name_;
    std::vector<Index> shape_;
    Index width_ = 1;
    About about_;
};

using SharedArray = std::shared_ptr<const Array>;

/// An array whose values are computed from the same row of another as they are read.
/// `Derived::compute(row, columns, out)` does that, for floats and for doubles.
template <class Derived>
class DerivedArray : public Array {
public:
    DerivedArray(SharedArray source, std::vector<Index> shape, About about)
        : Array(source->name(), std::move(shape), std::move(about)), source_(std::move(source)) {}

    void read(Index row, Range columns, float* out) const final {
        static_cast<const Derived&>(*this).compute(row, columns, out);
    }
    void read(Index row, Range columns, double* out) const final {
        static_cast<const Derived&>(*this).compute(row, columns, out);
    }
    KeptType kept_type() const final { return source_->kept_type(); }
    void read_ahead(Index row) const final { source_->read_ahead(row); }

protected:
    SharedArray source_;
};

/// Rounds to float32. A value that is too large becomes infinite.
inline float narrowed(double value) {
    return std::abs(value) >= 0x1.ffffffp127 ? INFINITY : static_cast<float>(value);
}

/// Whether values lie so close to their mean that rounding them to float32 would blur them.
inline bool needs_float64(float mean, float deviation) {
    return deviation < 0x1p-14F * std::abs(mean);
}

/// Whether a value is finite as a float32, or is a gap that `mode` allows.
inline bool is_usable(double value, ReadMode mode) {
    return std::isfinite(narrowed(value)) || (mode.gaps && std::isnan(value));
}

/// How the message about a missing value ends.
constexpr std::string_view gap_remedy =
    R"(fill it in, or train with data.missing = "drop" or "mean")";

/// Throws for a value that is not usable. `position` counts values in an array of rows of `width`.
[[noreturn]] void refuse_value(const std::string& name, double value, Index position, Index width);

/// Collects an array's values in memory, row after row.
class ArrayBuilder {
public:
    /// Throws unless there is memory for all the values.
    ArrayBuilder(std::string name, std::vector<Index> shape, KeptType stored, ReadMode mode);

    /// Refuses a value that is not usable.
    void add(double value);
    SharedArray finish(Array::About about = {});

private:
    std::string name_;
    std::vector<Index> shape_;
    ReadMode mode_;
    std::variant<std::vector<std::uint8_t>, std::vector<float>, std::vector<double>> values_;
};

/// An array in memory. A value that is not finite is refused.
SharedArray hold(std::string name, std::vector<Index> shape, std::vector<float> values);
/// Pixels stay bytes, which takes a quarter of the memory.
SharedArray hold(std::string name, std::vector<Index> shape, std::vector<std::uint8_t> values);

/// Returns the number of values. Throws if there are none, or if memory has no room for them.
Index checked_size(const std::string& name, const std::vector<Index>& shape, Index value_bytes);

/// Throws, naming the limit, unless `bytes` of memory are available for reading the file `name`.
void require_memory_to_read(const std::string& name, double bytes);

/// The same images, which are stored [row][column][channel], with their channels first.
SharedArray channels_first(const SharedArray& images);

/// Where the value at `position` in row-major order lies in column-major (Fortran) order.
inline Index column_major_position(std::span<const Index> shape, Index position) {
    Index place = 0;
    for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis])
        place = place * shape[axis] + position % shape[axis];
    return place;
}

inline void prefetch_run(const void* start, Index bytes) {
    // Past the first KiB, the processor's own prefetcher takes over.
    for (Index at = 0; at < std::min<Index>(bytes, 1024); at += 64)
        __builtin_prefetch(static_cast<const char*>(start) + at);
}

}  // namespace ganglion
