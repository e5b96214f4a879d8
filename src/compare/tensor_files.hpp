#pragma once

// The tensors of HDF5, NumPy and safetensors files, read a few MiB at a time.

#include <map>

#include "hdf5/input_file.hpp"

namespace ganglion {

/// A tensor of real numbers. Its pieces_of() must be read in order, and each only once.
class TensorReader {
public:
    using Numbers = std::variant<float*, double*, long double*>;

    std::vector<Index> shape;
    bool floating;
    Index bytes;  ///< of one stored number
    std::function<void(const Slab& piece, Numbers values)> read;

    Index rows() const { return shape.empty() ? 1 : shape[0]; }
};

TensorReader reader_of(const StoredTensor& tensor, const NumberField& field);

struct TensorFile {
    /// By paths that start with a slash. Each field of a record or a complex number is a tensor of
    /// its own, called PATH.FIELD.
    std::map<std::string, std::function<TensorReader()>> tensors;
    std::vector<std::string> left_out;  ///< the paths of what does not hold numbers
};

/// The path of the array in an .npy file.
constexpr std::string_view lone_array = "/array";

TensorFile open_tensor_file(const Path& file);

}  // namespace ganglion
