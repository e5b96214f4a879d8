// Takes the place of the readers of data files, which need HDF5, zlib, libzip and utf8proc.

#include <ganglion/error.hpp>

#include "base/spelling.hpp"
#include "data/files.hpp"

namespace ganglion {

Dataset load_files(const DataFiles& files, const Expectation& /*expected*/) {
    throw InputError(files.x.string() + " cannot be read by this program; set data.synthetic");
}

// Synthetic data has no names whose spellings could differ.
std::string composed(std::string_view name) { return std::string(name); }

}  // namespace ganglion
