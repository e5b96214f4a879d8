#pragma once

#include <ganglion/communicator.hpp>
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
    /// If set, reading is collective among these ranks, which then share one copy.
    const Communicator* node = nullptr;
};

struct Arrays {
    SharedArray inputs;
    SharedArray targets;
};

Dataset load_files(const DataFiles& files, const Expectation& expected);

/// load_data, with a `node` as in Expectation.
Data load_data_on(const Communicator* node, const Job& job);

}  // namespace ganglion
