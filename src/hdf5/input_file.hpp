#pragma once

// Reading HDF5, on one rank at a time. Every failure is an InputError that names the file.

#include <memory>
#include <optional>

#include <ganglion/options.hpp>

#include "hdf5/entry.hpp"

namespace ganglion {

namespace hdf5 {
class Handle;
}

/// Numbers that lie by rows in a file, in this machine's byte order.
struct RawValues {
    Path file;
    Index offset;
    char kind;  ///< 'f', 'i' or 'u'
    Index bytes;
};

class StoredTensor {
public:
    /// "file.h5:/path"
    const std::string& name() const { return name_; }
    /// A number of any type that Element does not list is read as float64.
    Element element() const { return element_; }
    const std::vector<Index>& shape() const { return shape_; }
    Index rows() const { return shape_.empty() ? 1 : shape_[0]; }
    std::optional<Digest> digest() const { return digest_; }

    /// Numbers are converted. Text is read whole.
    void read(const Slab& slab, Element as, void* values) const;

    template <class Value>
    std::vector<Value> read_all() const {
        std::vector<Value> values(product(shape_));
        read(rows_of(shape_, {0, rows()}), element_of<Value>(), values.data());
        return values;
    }

    /// False if it has values, and no room was ever given to them.
    bool is_written() const;
    /// If it can be read without HDF5.
    std::optional<RawValues> raw() const;
    /// All of it, in order, in pieces that unpack a chunk only once, unless they would be too
    /// large.
    std::vector<Slab> pieces_by_chunk() const;

    /// Reads the slabs and returns their part of the digest.
    Digest compute_digest(const std::vector<Slab>& slabs) const;

private:
    friend class InputFile;

    std::shared_ptr<hdf5::Handle> dataset_;
    std::string name_;
    Element element_ = Element::other;
    std::vector<Index> shape_;
    std::optional<Digest> digest_;
};

class InputFile {
public:
    explicit InputFile(Path path);

    const Path& path() const { return path_; }
    /// The length that the file's own header claims.
    Index bytes() const;
    bool has(const std::string& object) const;
    /// The paths of all datasets, sorted.
    std::vector<std::string> tensors() const;
    StoredTensor tensor(const std::string& object) const;
    std::string text(const std::string& object) const;

    /// One of `parts` shares of a tensor's digest, less the stored one. A whole tensor's add up to
    /// 0.
    Digest digest_residue(const std::string& object, Index parts, Index part) const;
    bool is_whole(const std::string& object) const { return digest_residue(object, 1, 0) == 0; }

    std::optional<Index> integer_attribute(const std::string& object, const char* name) const;
    std::optional<Digest> digest_attribute(const std::string& object, const char* name) const;
    std::optional<std::string> text_attribute(const std::string& object, const char* name) const;

private:
    hdf5::Handle attribute(const std::string& object, const char* name) const;
    [[noreturn]] void fail(const std::string& object) const;

    Path path_;
    std::shared_ptr<hdf5::Handle> file_;
};

/// Throws if the file cannot be read at all.
bool is_hdf5(const Path& path);

}  // namespace ganglion
