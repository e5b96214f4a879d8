#pragma once

#include <ganglion/dataset.hpp>

#include "data/array.hpp"

namespace ganglion {

/// What is known of a dataset before it is read.
struct Expectation {
    DataOptions options{};  ///< for its keys about tables
    /// Otherwise it is test data, or data to predict from, and `names` are the training data's.
    bool is_first = true;
    DataNames names{};
    /// With this, a table may have just `features` columns.
    bool may_lack_targets = false;
    Index features = 0;
};

struct Arrays {
    SharedArray inputs;
    SharedArray targets;
};

Dataset load_files(const DataFiles& files, const Expectation& expected);

}  // namespace ganglion
