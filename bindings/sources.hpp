#pragma once

// Data from Python, which goes through the readers of files so that it gives the same bits.

#include <map>

#include "data/binary.hpp"
#include "data/files.hpp"
#include "data/frame.hpp"

namespace ganglion::python {

/// An array or a frame in memory that Python owns, or else a file.
struct Source {
    std::string name;
    std::span<const std::uint8_t> bytes{};
    std::string type{};  ///< NumPy's name for it, or "frame", "file" or "named"
    std::vector<Index> shape{};
    DataFrame frame{};
    std::vector<Source> parts{};  ///< of the type "named"; each is called NAME/KEY
};

/// Inputs, and their targets unless the inputs hold them.
using Samples = std::pair<Source, std::optional<Source>>;

Dataset load_samples(const Samples& samples, const Expectation& expected);

/// Takes "train", "test" and "validation" from `given`, or else from the job's files.
DataLoader loader_of(const std::map<std::string, Samples>& given, const DataOptions& options);

}  // namespace ganglion::python
