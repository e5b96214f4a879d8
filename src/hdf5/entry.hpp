#pragma once

// The contents of a file, described without HDF5 and without copying any large tensor.

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include <ganglion/communicator.hpp>

#include "base/digest.hpp"
#include "job/graph.hpp"

namespace ganglion {

/// `uint8` and `other` occur only in users' files.
enum class Element { float32, float64, int64, text, uint8, other };

template <class Value>
constexpr Element element_of() {
    if constexpr (std::is_same_v<Value, float>) return Element::float32;
    if constexpr (std::is_same_v<Value, double>) return Element::float64;
    if constexpr (std::is_same_v<Value, std::uint8_t>) return Element::uint8;
    return std::is_same_v<Value, Index> ? Element::int64 : Element::text;
}

Index element_bytes(Element element);

/// A rectangular part of a tensor.
struct Slab {
    std::vector<Index> start;
    std::vector<Index> count;

    Index size() const { return product(count); }
};

/// The slab that has these values of the first index, and all values of the others.
Slab rows_of(const std::vector<Index>& shape, Range rows);

/// Cuts the given rows of a tensor into consecutive slabs of a few MiB at most.
std::vector<Slab> pieces_of(const std::vector<Index>& shape, Range rows);

/// The digests of a tensor's slabs add up to the digest of the tensor.
Digest slab_digest(Element element, const std::vector<Index>& shape, const Slab& slab,
                   const void* values);

/// One tensor of a file. `produce` passes this rank's slabs to a sink, and each element comes from
/// exactly one rank.
struct Entry {
    using Sink = std::function<void(const Slab& slab, const void* values)>;

    std::string path;
    Element element;
    std::vector<Index> shape;  ///< for text, its length in bytes
    std::function<void(const Sink&)> produce;
};

struct Attribute {
    std::string group;
    std::string name;
    std::variant<Index, Digest, std::string> value;
};

/// The attribute that holds Contents::linked_file.
constexpr const char* linked_file_name = "frozen_file";

/// All that a file holds. It must be the same on every rank, except for what the entries produce.
struct Contents {
    std::vector<std::string> groups{};  ///< those with attributes, and those that may be empty
    std::vector<Attribute> attributes{};
    std::vector<Entry> entries{};
    /// If set, this group gets an attribute with the bytes a second at which the file was written.
    std::string save_rate_group{};
    /// Tensors that another file in the same folder has, under the same paths. They become external
    /// links, and the root gets an attribute that names the file.
    std::string linked_file{};
    std::vector<std::string> linked_paths{};

    /// Adds a small tensor, all of which rank 0 writes.
    template <class Values>
    void add(const Communicator& ranks, std::string path, std::vector<Index> shape, Values values) {
        const Slab all{std::vector<Index>(shape.size()), shape};
        entries.push_back(
            {std::move(path), element_of<typename Values::value_type>(), shape,
             [all, first = ranks.rank() == 0, held = std::move(values)](const Entry::Sink& sink) {
                 if (first && !held.empty()) sink(all, held.data());
             }});
    }

    template <class Values>
    void add(const Communicator& ranks, const std::string& path, const Values& values) {
        add(ranks, path, {std::ssize(values)}, values);
    }
};

/// Collective. Computes the digest of each entry without writing a file.
std::vector<Digest> digests_of(const Communicator& ranks, const std::vector<Entry>& entries);

}  // namespace ganglion
