#pragma once

#include "data/files.hpp"

namespace ganglion {

class StoredTensor;

/// What is known of an array's shape before it is read. 0 stands for unknown.
struct ShapeHint {
    Index samples = 0;
    Index width = 0;
};

/// Reads a dataset as its attributes describe it. A large one is streamed, from its own file if
/// possible and otherwise from an unpacked copy. `expected` has the encoding of its classes' names.
SharedArray read_hdf5(const StoredTensor& tensor, ReadMode mode, ShapeHint hint,
                      const Expectation& expected);

}  // namespace ganglion
