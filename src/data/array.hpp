#pragma once

#include <memory>
#include <string>
#include <vector>

#include <ganglion/options.hpp>

namespace ganglion {

/// Numbers with a row for each sample, wherever they came from and however they are kept.
class Array {
public:
    Array(std::string name, std::vector<Index> shape);
    Array(const Array&) = delete;
    Array& operator=(const Array&) = delete;
    virtual ~Array() = default;

    /// For messages.
    const std::string& name() const { return name_; }
    const std::vector<Index>& shape() const { return shape_; }
    Index rows() const { return shape_[0]; }
    Index width() const { return width_; }

    virtual void read(Index row, Range columns, float* out) const = 0;
    /// A hint that these will be read soon.
    virtual void prefetch(Index row, Range columns) const = 0;

private:
    std::string name_;
    std::vector<Index> shape_;
    Index width_ = 1;
};

using SharedArray = std::shared_ptr<const Array>;

/// Refuses a value that is not finite.
SharedArray hold(std::string name, std::vector<Index> shape, std::vector<float> values);
/// Pixels stay bytes, which takes a quarter of the memory.
SharedArray hold(std::string name, std::vector<Index> shape, std::vector<std::uint8_t> values);

/// The number of values. Throws unless there are some, and memory has room for them.
Index checked_size(const std::string& name, const std::vector<Index>& shape, Index value_bytes);

SharedArray read_idx(const Path& file);

/// `source` is a file, or "file.h5:/dataset". `role` is "x" or "y": the dataset to take from an
/// HDF5 file when `source` names none.
SharedArray read_array(const Path& source, const std::string& role);

/// Whether `source` is an HDF5 file that has targets beside its inputs.
bool holds_targets(const Path& source);

}  // namespace ganglion
