#pragma once

// The binary formats that consist of a header and then the values: IDX and NumPy's.

#include "data/array.hpp"
#include "data/stream.hpp"

namespace ganglion {

/// Whether a file's first bytes are those of the format.
bool is_idx(const Bytes& start);
bool is_npy(const Bytes& start);
bool is_zip(const Bytes& start);

SharedArray read_idx(Stream& stream, ReadMode mode = {});
SharedArray read_npy(Stream& stream, ReadMode mode = {});

/// The header of an .npy file whose float32 values follow by rows, in this machine's byte order.
std::string npy_header(const std::vector<Index>& shape);

/// The names of the arrays in an .npz file.
std::vector<std::string> npz_members(const Path& file);
SharedArray read_npz(const Path& file, const std::string& member, ReadMode mode = {});

/// How a number is stored.
struct NumberType {
    char kind;  ///< NumPy's letter: 'f', 'i' or 'u'
    Index bytes;
    bool big_endian;

    Precision precision() const;
    std::uint64_t bits(const std::uint8_t* from) const;
    double decode(const std::uint8_t* from) const;
};

/// Reads the rest of a stream as an array. `column_major` is Fortran's order.
SharedArray read_values(Stream& stream, NumberType type, const std::vector<Index>& shape,
                        bool column_major, ReadMode mode);

}  // namespace ganglion
