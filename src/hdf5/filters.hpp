#pragma once

// The filters, such as compression, through which HDF5 passes a dataset's chunks.

#include <optional>

#include "hdf5/hdf5.hpp"

namespace ganglion::hdf5 {

/// Lets HDF5 read LZF, the compression that h5py brings with it. It may be called repeatedly.
void register_lzf();

/// The name and number of a filter that the dataset uses and this program lacks, if there is one.
std::optional<std::string> missing_filter(hid_t dataset);

}  // namespace ganglion::hdf5
