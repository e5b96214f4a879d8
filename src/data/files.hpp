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

/// The keys about a table's form that a checkpoint's job has set. Another table may have another
/// form, so they settle only what that table leaves in doubt.
struct TrainedForm {
    std::string delimiter{};
    std::string decimal{};
    std::optional<bool> header{};
};

/// What is known about a dataset before it is read.
struct Expectation {
    DataOptions options{};  ///< only the keys about reading are used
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
    TrainedForm trained{};

    /// What the user writes to set a key of [data]: `predict` has options in their place.
    std::string setting(const std::string& key) const {
        return (role == DataRole::prediction ? "--" : "data.") + key;
    }
    std::string encoding_remedy() const {
        return "correct it, or set " + setting("encoding") +
               (role == DataRole::prediction ? " (by default the job's data.encoding)" : "") +
               R"( to the file's encoding, such as "windows-1252")";
    }
    /// The decimal mark that is set, or else that of the training table. It may be empty.
    std::string likely_decimal() const {
        if (!options.decimal.empty()) return options.decimal;
        return trained.decimal.empty() && names.decimal_commas ? "," : trained.decimal;
    }
    bool allows_gaps() const { return options.missing != Missing::error; }
    /// Means and codes need all of their digits.
    ReadMode input_mode() const {
        const bool has_codes = !options.categorical.empty() || !names.categories.empty();
        return {precise_inputs || options.missing == Missing::mean || has_codes, allows_gaps(),
                model && model->positions > 0};
    }
    ReadMode target_mode() const {
        return {options.standardize_targets, role == DataRole::prediction || allows_gaps()};
    }
};

struct Arrays {
    SharedArray inputs;
    SharedArray targets;
};

/// Spreads the categories, and reorders images and numbers classes to fit the model.
Dataset arranged(Arrays arrays, const Expectation& expected);

Dataset load_files(const DataFiles& files, const Expectation& expected);

/// Gives the data that a key of [data] names: "train", "test" or "validation". It returns nothing
/// if there is none.
using DataLoader = std::function<std::optional<Dataset>(std::string_view key, const Expectation&)>;

/// Loads the files that the options name. They must outlive the result.
DataLoader file_loader(const DataOptions& options);

/// The same as load_data, with a `node` as in Expectation.
Data load_data_on(const Communicator* node, const Job& job, const Preparation& given,
                  const DataLoader& load);

}  // namespace ganglion
