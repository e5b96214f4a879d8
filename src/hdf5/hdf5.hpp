#pragma once

// What reading and writing have in common on top of HDF5's C API.

#include <hdf5.h>

#include <string>
#include <utility>

#include "hdf5/entry.hpp"

namespace ganglion::hdf5 {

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

/// The innermost message of the latest failure.
std::string last_error();

/// Access properties without file locking, which fails on NFS and lets a reader block a writer.
/// Our files need none: they are whole before they get their name, and never change afterwards.
Handle file_access();

Handle text_type(std::size_t length);
hid_t memory_type(Element element);
hid_t file_type(Element element);

/// No extents give a scalar.
Handle space_of(const std::vector<Index>& shape);
Handle selection(hid_t dataset, const Slab& slab);

}  // namespace ganglion::hdf5
