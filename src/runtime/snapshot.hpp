#pragma once

#include "runtime/parameters.hpp"

namespace ganglion {

/// A copy, in the back end's memory, of the rows that this rank saves of some arrays. It can be
/// read while later steps run, without waiting for them.
class Snapshot {
public:
    static Index floats_for(std::span<const SavedArray> arrays);

    Snapshot(Backend& backend, std::span<const SavedArray> arrays);

    /// As Parameter::read_saved(), for the array with this number.
    void read(std::size_t array, const Parameter::Chunk& take) const;

private:
    struct Part {
        Range rows;
        Range place;
    };

    Backend& backend_;
    Buffer memory_;
    std::vector<std::vector<Part>> parts_;  ///< of each array
};

}  // namespace ganglion
