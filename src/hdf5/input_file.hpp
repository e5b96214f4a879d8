#pragma once

// Reading HDF5, on one rank at a time. Every failure is an InputError that names the file.

#include <map>
#include <memory>
#include <optional>

#include <ganglion/options.hpp>

#include "hdf5/entry.hpp"

namespace ganglion {

namespace hdf5 {
class Handle;
}

/// Where a dataset's numbers lie in a file, by rows and in this machine's byte order.
struct RawValues {
    Path file;
    Index offset;
};

/// The axis along which messages count a dataset's parts, and what they call them.
struct SampleAxis {
    std::size_t axis = 0;
    std::string noun = "sample";
};

/// The values of an attribute.
struct NumberList {
    std::vector<double> values{};
    bool floating = false;  ///< false if they are stored as integers
};

/// A number in a dataset's elements.
struct NumberField {
    std::string name;
    bool floating;
    Index bytes;
};

/// A dataset in an open file.
class StoredTensor {
public:
    /// "file.h5:/path"
    const std::string& name() const { return name_; }
    /// Numbers of a type that Element does not list count as float64 or int64.
    Element element() const { return element_; }
    const std::vector<Index>& shape() const { return shape_; }
    Index rows() const { return shape_.empty() ? 1 : shape_[0]; }
    std::optional<Digest> digest() const { return digest_; }

    /// The stored type: 'f' for floating point, and 'i' or 'u' for signed or unsigned integers.
    char stored_kind() const;
    Index stored_bytes() const;
    /// The members of an enum type, by their values. It is empty for any other type.
    std::map<double, std::string> enum_names() const;
    /// What HDF5 returns for a value that was never written.
    double fill_value() const;

    /// An attribute that does not exist gives an empty list. One that is not numeric is an error.
    NumberList number_attribute(const char* name) const;
    /// An attribute that does not exist, or holds no text, gives an empty list.
    std::vector<std::string> text_attribute(const char* name) const;

    /// Numbers are converted to `as`. Text is read whole, whatever the slab.
    void read(const Slab& slab, Element as, void* values) const;

    /// The numbers that each element holds: one with no name, those of a record, or none.
    std::vector<NumberField> number_fields() const;
    /// Reads one of those, as float, double or long double.
    template <class Real>
    void read_field(const Slab& slab, const std::string& field, Real* values) const;

    template <class Value>
    std::vector<Value> read_all() const {
        std::vector<Value> values(product(shape_));
        read(rows_of(shape_, {0, rows()}), element_of<Value>(), values.data());
        return values;
    }

    /// Throws if some values are not stored: a dataset or a chunk that was never written, or an
    /// external file or a virtual dataset's source that is missing or too short.
    void require_stored(const SampleAxis& samples = {}) const;
    /// Where the values are, if they can be read without HDF5.
    std::optional<RawValues> raw() const;
    /// Cuts the dataset along one axis into consecutive slabs of moderate size. The cuts fall
    /// between chunks where possible, so that each chunk is unpacked only once.
    std::vector<Slab> slabs_along(std::size_t axis) const;

    /// Reads the slabs and returns their part of the digest.
    Digest compute_digest(const std::vector<Slab>& slabs) const;

private:
    friend class InputFile;
    friend class StorageCheck;

    /// The file that holds the dataset. An external link may lead out of the one that was opened.
    Path file() const;
    void check_read(int status) const;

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
    /// The paths of all datasets, sorted. Of links, only those to a Contents::linked_file count.
    std::vector<std::string> tensors() const;
    StoredTensor tensor(const std::string& object) const;
    std::string text(const std::string& object) const;

    /// Lets `parts` readers share the check of a tensor's digest. Their results add up to 0 if the
    /// tensor matches its stored digest.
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

/// Throws if the file cannot be opened for reading.
bool is_hdf5(const Path& path);

}  // namespace ganglion
