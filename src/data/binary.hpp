#pragma once

// The formats that are a header and then the values.

#include "data/array.hpp"
#include "data/stream.hpp"

namespace ganglion {

/// Whether a file starts as these do.
bool is_idx(const Bytes& start);
bool is_npy(const Bytes& start);
bool is_zip(const Bytes& start);

SharedArray read_idx(Stream& stream);
SharedArray read_npy(Stream& stream);

/// The names of the arrays in an .npz file.
std::vector<std::string> npz_members(const Path& file);
SharedArray read_npz(const Path& file, const std::string& member);

/// How a number is stored, with NumPy's letters.
struct NumberType {
    char kind;  ///< 'f', 'i' or 'u'
    Index bytes;
    bool big_endian;

    std::uint64_t bits(const std::uint8_t* from) const;
    float decode(const std::uint8_t* from) const;
};

/// The rest of a stream. `by_columns` is Fortran's order.
SharedArray read_values(Stream& stream, NumberType type, const std::vector<Index>& shape,
                        bool by_columns);

}  // namespace ganglion
