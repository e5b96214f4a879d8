#pragma once

// Helpers over HDF5's C API that reading and writing share.

#include <hdf5.h>

#include <string>
#include <utility>

#include "hdf5/entry.hpp"

namespace ganglion::hdf5 {

/// Owns an HDF5 identifier of any type.
class Handle {
public:
    explicit Handle(hid_t id = -1) : id_(id) {}
    Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, -1)) {}
    Handle& operator=(Handle&& other) noexcept {
        std::swap(id_, other.id_);
        return *this;
    }
    ~Handle() {
        if (id_ >= 0) H5Idec_ref(id_);
    }

    operator hid_t() const { return id_; }
    hid_t release() { return std::exchange(id_, -1); }

private:
    hid_t id_;
};

/// The most specific message of the latest failure.
std::string last_error();

/// Access properties without file locking, which fails on NFS and lets a reader block a writer.
/// Our files need none: they are whole before they get their name, and never change afterwards.
Handle file_access();

Handle text_type(std::size_t length);
hid_t memory_type(Element element);
hid_t file_type(Element element);

/// An empty shape gives a scalar.
Handle space_of(const std::vector<Index>& shape);
/// The dataset's space, with the slab selected.
Handle selection(hid_t dataset, const Slab& slab);

/// The strings of an attribute or a dataset, of fixed or variable length. It is empty if they are
/// not strings or cannot be read. read(buffer) must fill the buffer with values of `type`.
std::vector<std::string> read_strings(hid_t type, hid_t space,
                                      const std::function<herr_t(void*)>& read);

}  // namespace ganglion::hdf5
