#pragma once

#include "data/array.hpp"

namespace ganglion {

/// The files that a dataset was read from, as guard_output() takes its inputs. Its arrays are named
/// after them. The name of an array in memory leads to no file.
inline std::vector<Path> files_of(const Dataset& data) {
    std::vector<Path> files{data.input_array().name()};
    if (data.target_width() > 0) files.emplace_back(data.target_array().name());
    return files;
}

}  // namespace ganglion
