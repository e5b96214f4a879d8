#pragma once

#include <cmath>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <ganglion/options.hpp>

namespace ganglion {

/// Numbers with a row for each sample, wherever they came from and however they are kept.
class Array {
public:
    /// What a table has beside its numbers.
    struct About {
        std::vector<std::string> columns{};
        std::vector<std::string> classes{};
        std::vector<std::string> ids{};
        std::string note{};  ///< how it was read
    };

    Array(std::string name, std::vector<Index> shape, About about);
    Array(const Array&) = delete;
    Array& operator=(const Array&) = delete;
    virtual ~Array() = default;

    /// For messages.
    const std::string& name() const { return name_; }
    const std::vector<Index>& shape() const { return shape_; }
    const About& about() const { return about_; }
    Index rows() const { return shape_[0]; }
    Index width() const { return width_; }

    virtual void read(Index row, Range columns, float* out) const = 0;
    /// A hint that these will be read soon.
    virtual void prefetch(Index row, Range columns) const = 0;
    /// A hint that this will be read in the next step, for what has to come from a disk.
    virtual void read_ahead(Index /*row*/) const {}
    /// Whether every value is a byte.
    virtual bool has_bytes() const = 0;

private:
    std::string name_;
    std::vector<Index> shape_;
    Index width_ = 1;
    About about_;
};

using SharedArray = std::shared_ptr<const Array>;

/// `first` is the place of the first of `values` in an array of rows of `width`.
void require_finite(const std::string& name, std::span<const float> values, Index first,
                    Index width);

inline void prefetch_run(const void* start, Index bytes) {
    // The processor follows a longer run by itself.
    for (Index at = 0; at < std::min<Index>(bytes, 1024); at += 64)
        __builtin_prefetch(static_cast<const char*>(start) + at);
}

/// Refuses a value that is not finite.
SharedArray hold(std::string name, std::vector<Index> shape, std::vector<float> values,
                 Array::About about = {});
/// Pixels stay bytes, which takes a quarter of the memory.
SharedArray hold(std::string name, std::vector<Index> shape, std::vector<std::uint8_t> values);

/// The number of values. Throws unless there are some, and memory has room for them.
Index checked_size(const std::string& name, const std::vector<Index>& shape, Index value_bytes);

/// The same images, which are stored [row][column][channel], with their channels first.
SharedArray channels_first(const SharedArray& images);

/// What is too large becomes infinite.
inline float narrowed(double value) {
    return std::abs(value) < 0x1.ffffffp127 ? static_cast<float>(value) : INFINITY;
}

}  // namespace ganglion
