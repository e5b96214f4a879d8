#pragma once

// Writes small traces without MPI, for the comparisons to read.

#include <map>

#include <ganglion/options.hpp>

#include "base/digest.hpp"
#include "hdf5/hdf5.hpp"

namespace ganglion::testing {

/// A trace of the dense layers `b` and then `a`, so that their order is not the alphabet's. Each
/// has 3 neurons, of which rank 0 owns two.
struct TraceFile {
    struct Values {
        std::vector<Index> shape;
        std::vector<float> values;
        bool damaged = false;  ///< stores a wrong digest
    };

    TraceFile() {
        for (const std::string layer : {"/layers/b/", "/layers/a/"}) {
            for (const char* name : {"activation", "activation_grad", "weight_grad"})
                tensors[layer + name] = {{3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}};
            tensors[layer + "bias_grad"] = {{3}, {1, 1, 1}};
        }
    }

    Path write(const Path& path) const {
        const hdf5::Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
        add_attribute(file, "format", hdf5::text_type(format.size()), format.data());
        const Index version = 1;
        add_attribute(file, "format_version", H5T_NATIVE_INT64, &version);
        add_attribute(file, "arithmetic_version", H5T_NATIVE_INT64, &arithmetic);
        add_attribute(file, "step", H5T_NATIVE_INT64, &step);
        add_tensor(file, "/job", hdf5::text_type(job.size()), {}, job.data(), digest_of<char>(job));
        const std::vector<Index> owners{0, 2, 3};
        for (const char* name : {"/run/owners/a", "/run/owners/b"})
            add_tensor(file, name, H5T_NATIVE_INT64, {3}, owners.data(), digest_of<Index>(owners));
        for (const auto& [name, tensor] : tensors) {
            add_tensor(file, name, H5T_NATIVE_FLOAT, tensor.shape, tensor.values.data(),
                       digest_of<float>(tensor.values) + (tensor.damaged ? 1 : 0));
        }
        return path;
    }

    std::string format = "ganglion-trace";
    Index step = 2;
    Index arithmetic = 1;
    std::string job =
        "layer = [{name = 'b', type = 'dense', size = 3}, {name = 'a', type = 'dense', size = 3}]\n"
        "model.input = 3\n";
    std::map<std::string, Values> tensors;

private:
    static void add_attribute(hid_t object, const char* name, hid_t type, const void* value) {
        const hdf5::Handle attribute(
            H5Acreate2(object, name, type, hdf5::space_of({}), H5P_DEFAULT, H5P_DEFAULT));
        H5Awrite(attribute, type, value);
    }

    static void add_tensor(hid_t file, const std::string& name, hid_t type,
                           const std::vector<Index>& shape, const void* values, Digest digest) {
        const hdf5::Handle links(H5Pcreate(H5P_LINK_CREATE));
        H5Pset_create_intermediate_group(links, 1);
        const hdf5::Handle tensor(H5Dcreate2(file, name.c_str(), type, hdf5::space_of(shape), links,
                                             H5P_DEFAULT, H5P_DEFAULT));
        H5Dwrite(tensor, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values);
        add_attribute(tensor, "digest", H5T_NATIVE_UINT64, &digest);
    }
};

}  // namespace ganglion::testing
