// Takes the place of the readers of data files, which need HDF5, zlib and libzip.

#include <ganglion/error.hpp>

#include "data/files.hpp"

namespace ganglion {

Dataset load_files(const DataFiles& files, const Expectation& /*expected*/) {
    throw InputError(files.x.string() + " cannot be read by this program; set data.synthetic");
}

}  // namespace ganglion
