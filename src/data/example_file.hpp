#pragma once

#include "data/files.hpp"

namespace ganglion {

/// Whether a source is an HDF5 file that has /tokens or /starts, and no /x.
bool holds_examples(const Path& source);

/// Large lists of tokens and weights stay in the file.
Dataset read_examples(const DataFiles& files, const Expectation& expected);

}  // namespace ganglion
