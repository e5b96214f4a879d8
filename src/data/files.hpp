#pragma once

#include <ganglion/communicator.hpp>
#include <ganglion/dataset.hpp>

#include "data/array.hpp"
#include "data/checks.hpp"

namespace ganglion {

/// What data is read for.
enum class DataRole {
    training,    ///< the names that are not known yet are taken from it
    test,        ///< it is matched to the known names
    prediction,  ///< the same, and some or all of its targets may be missing
};

/// What is known about a dataset before it is read.
struct Expectation {
    DataOptions options{};  ///< only the keys about tables and text are used
    DataRole role = DataRole::training;
    DataNames names{};
    /// If it is set, images are reordered and classes are numbered to fit the model.
    std::optional<ModelInterface> model{};
    bool precise_inputs = false;  ///< keep the digits that float32 would lose
    /// If it is set, reading is collective among these ranks, which then share one copy.
    const Communicator* node = nullptr;
    /// For messages about data that does not match `names`: where they come from, and what to do.
    std::string names_source = "the training data";
    std::string names_remedy{};

    ReadMode input_mode() const { return {.precise = precise_inputs}; }
    ReadMode target_mode() const { return {.gaps = role == DataRole::prediction}; }
};

struct Arrays {
    SharedArray inputs;
    SharedArray targets;
};

Dataset load_files(const DataFiles& files, const Expectation& expected);

/// The same as load_data, with a `node` as in Expectation.
Data load_data_on(const Communicator* node, const Job& job, const Preparation& given);

}  // namespace ganglion
