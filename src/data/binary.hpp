#pragma once

// The binary formats that consist of a header and then the values: IDX, NumPy's and llm.c's.

#include "base/paths.hpp"
#include "data/array.hpp"
#include "data/stream.hpp"

struct zip;

namespace ganglion {

/// Whether a file's first bytes are those of the format.
bool is_idx(const Bytes& start);
bool is_llmc(const Bytes& start);
bool is_npy(const Bytes& start);
bool is_zip(const Bytes& start);

SharedArray read_idx(Stream& stream, ReadMode mode = {});
SharedArray read_llmc(Stream& stream, ReadMode mode = {});
SharedArray read_npy(Stream& stream, ReadMode mode = {});

/// Throws for a .bin file that has no header and is not text, and says how to convert its tokens.
void refuse_bare_tokens(const Path& file, const Bytes& start);

/// The header of an .npy file whose float32 values follow by rows, in this machine's byte order.
std::string npy_header(const std::vector<Index>& shape);

/// An open .npz file.
class NpzFile {
public:
    explicit NpzFile(const Path& file);

    /// The names of its arrays.
    std::vector<std::string> members() const;
    /// The .npy file of one of them.
    Stream open(const std::string& member) const;

private:
    Path file_;
    std::shared_ptr<zip> archive_;
};

SharedArray read_npz(const Path& file, const std::string& member, ReadMode mode = {});

/// How a number is stored.
struct NumberType {
    /// NumPy's letter: 'f', 'i' or 'u'. Or 'b' for bfloat16, and '4' or '5' for a float of one byte
    /// with that many bits of exponent.
    char kind;
    Index bytes;
    bool big_endian;

    bool floating() const { return kind != 'i' && kind != 'u'; }
    KeptType kept_type() const;
    std::uint64_t bits(const std::uint8_t* from) const;
    double decode(const std::uint8_t* from) const;
};

/// What an .npy file says of its values.
struct NpyHeader {
    std::string type;  ///< such as "<f4"; empty for records
    std::vector<Index> shape;
    bool column_major;
};

/// Leaves the stream at the first value.
NpyHeader read_npy_header(Stream& stream);
/// Returns nothing unless the text is NumPy's for a real number.
std::optional<NumberType> npy_number_type(std::string_view text);

/// Reads the rest of a stream as an array. `column_major` is Fortran's order.
SharedArray read_values(Stream& stream, NumberType type, const std::vector<Index>& shape,
                        bool column_major, ReadMode mode);

}  // namespace ganglion
