#pragma once

// Writes small data files, and reads them as a job would.

#include <ganglion/dataset.hpp>

#include "hdf5/hdf5.hpp"
#include "tests/support/check.hpp"
#include "tests/support/temporary_folder.hpp"

namespace ganglion::testing {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;
using Strings = std::vector<std::string>;

/// A dataset that is being written. Its file stays open until it is destroyed.
class TestDataset {
public:
    /// Adds a dataset to a file, which is made if it does not exist. It has no values yet.
    TestDataset(const Path& file, const char* name, const std::vector<Index>& shape,
                hid_t type = H5T_NATIVE_DOUBLE, hid_t creation = H5P_DEFAULT) {
        const hdf5::Handle access = hdf5::file_access();
        const hdf5::Handle opened(exists(file)
                                      ? H5Fopen(file.c_str(), H5F_ACC_RDWR, access)
                                      : H5Fcreate(file.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, access));
        H5Ldelete(opened, name, H5P_DEFAULT);
        id_ = hdf5::Handle(H5Dcreate2(opened, name, type, hdf5::space_of(shape), H5P_DEFAULT,
                                      creation, H5P_DEFAULT));
        BOOST_REQUIRE(id_ >= 0);
    }

    hid_t id() const { return id_; }

    /// Writes a slab, or with none the whole dataset.
    const TestDataset& write(const Doubles& values, const Slab& slab = {}) const {
        BOOST_REQUIRE(H5Dwrite(id_, H5T_NATIVE_DOUBLE, hdf5::space_of({std::ssize(values)}),
                               hdf5::selection(id_, slab), H5P_DEFAULT, values.data()) >= 0);
        return *this;
    }

    const TestDataset& numbers(const char* name, const Doubles& values,
                               hid_t type = H5T_NATIVE_DOUBLE) const {
        return attribute(name, type, std::ssize(values), H5T_NATIVE_DOUBLE, values.data());
    }

    const TestDataset& texts(const char* name, const std::vector<const char*>& values) const {
        const hdf5::Handle type = hdf5::text_type(H5T_VARIABLE);
        return attribute(name, type, std::ssize(values), type, values.data());
    }

private:
    const TestDataset& attribute(const char* name, hid_t type, Index count, hid_t memory,
                                 const void* values) const {
        const hdf5::Handle made(
            H5Acreate2(id_, name, type, hdf5::space_of({count}), H5P_DEFAULT, H5P_DEFAULT));
        BOOST_REQUIRE(H5Awrite(made, memory, values) >= 0);
        return *this;
    }

    hdf5::Handle id_;
};

/// 0, 1, 2 and so on.
inline Doubles counting(Index count) {
    Doubles values(count);
    std::iota(values.begin(), values.end(), 0);
    return values;
}

inline Floats inputs_of(const Dataset& data) {
    Floats values(data.size() * data.features());
    for (Index sample = 0; sample < data.size(); ++sample)
        data.read_inputs(sample, {0, data.features()}, &values[sample * data.features()]);
    return values;
}

inline Floats targets_of(const Dataset& data) {
    const Index width = data.target_width();
    Floats values(data.size() * width);
    for (Index sample = 0; sample < data.size(); ++sample)
        data.read_targets(sample, {0, width}, &values[sample * width]);
    return values;
}

/// A job with one dense layer that trains on `file`.
inline Job dense_job(const Path& file, Shape input, Index outputs) {
    Job job;
    job.model.input = input;
    job.model.add(Dense{.size = outputs});
    job.data.train.x = file;
    return job;
}

}  // namespace ganglion::testing
