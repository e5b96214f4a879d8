#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <ganglion/job.hpp>

namespace ganglion {

class Array;

/// What is done to an input as it is read: x * scale, or (x - mean) / deviation.
struct Scaling {
    float scale = 1;
    std::vector<float> mean{};  ///< for each feature, or each channel of an image; empty for none
    std::vector<float> deviation{};
    /// The same means in float64. It is empty unless some deviation is under 2^-14 of its mean.
    /// Only those features use it: they are centred before they are rounded to float32.
    std::vector<double> precise_mean{};
};

/// The network learns (target - mean) / deviation, with one pair for each target or each channel
/// of an image. Both lists are empty if the targets are not scaled.
struct TargetScaling {
    std::vector<double> mean{};
    std::vector<double> deviation{};
};

/// A categorical column, which is one-hot encoded into one input for each of its values.
struct Categories {
    Index column = 0;  ///< its position among the columns of inputs, before any is encoded
    std::vector<std::string> values{};
};

/// The names of a dataset's columns and classes. Each list is empty if the data has no such names.
struct DataNames {
    std::vector<std::string> columns{};  ///< the columns of the inputs
    std::vector<std::string> labels{};   ///< the columns of the targets
    std::vector<std::string> classes{};  ///< in the order of the network's outputs
    /// True if the classes are named by the whole numbers that the files hold, such as -1 and 1.
    /// Otherwise a number in a file is a position in `classes`.
    bool numeric_classes = false;
    /// For a text that was read as characters: the character of each token in order, as UTF-8.
    std::string alphabet{};
    std::vector<Categories> categories{};  ///< in the order of their columns
    /// True if a table's numbers have decimal commas, so that 1.250 in a later table is 1250.
    bool decimal_commas = false;
};

/// Tokens of any number, for a model that learns the next token.
struct Example {
    std::vector<Index> tokens{};
    /// Of each token as a target; if empty, all are 1. The first token is never a target.
    std::vector<float> weights{};
};

/// Samples, with or without targets. Copies and subsets share the values.
class Dataset {
public:
    /// From memory: inputs [samples][features], and targets [samples] or [samples][size].
    Dataset(Index samples, std::vector<float> inputs, std::vector<float> targets = {});
    Dataset(std::shared_ptr<const Array> inputs, std::shared_ptr<const Array> targets);

    /// From examples in memory. A sample is one example.
    explicit Dataset(const std::vector<Example>& examples);

    Index size() const;
    Index features() const;
    Index target_width() const;  ///< 0 with no targets

    /// Reads some features of a sample, and scales them.
    void read_inputs(Index sample, Range features, float* out) const;
    /// A missing value, which only `data.missing` and load_for_prediction allow, reads as NaN.
    void read_targets(Index sample, Range columns, float* out) const;

    /// A sample's row in the file.
    Index row(Index sample) const { return rows_ ? (*rows_)[sample] : sample; }
    Dataset subset(std::vector<Index> samples) const;
    Dataset scaled(Scaling scaling) const;
    const Scaling& scaling() const { return scaling_; }

    /// For examples: what `data.pack` does. A sample of the result is a row of several, for this
    /// model.
    Dataset packed(const Model& model) const;
    /// Reorders inputs that are stored as [samples, rows, columns, channels].
    Dataset channels_first() const;

    DataNames names() const;
    /// A sample's cell in a table's column of ids, or else the number of its row.
    std::string id(Index sample) const;
    /// Sentences that tell the user how the files were read.
    std::vector<std::string> notes() const;

    /// A digest of the values as float32, before scaling, or as float64 if the scaling has precise
    /// means. It does not depend on the file's format.
    std::uint64_t digest() const;

    /// For the library's own use.
    const Array& input_array() const { return *inputs_; }
    const Array& target_array() const { return *targets_; }
    const std::shared_ptr<const Array>& shared_inputs() const { return inputs_; }
    const std::shared_ptr<const Array>& shared_targets() const { return targets_; }
    /// A dataset that takes the same rows from other arrays.
    Dataset with_arrays(std::shared_ptr<const Array> inputs,
                        std::shared_ptr<const Array> targets) const;

private:
    std::shared_ptr<const Array> inputs_;
    std::shared_ptr<const Array> targets_;
    std::shared_ptr<const std::vector<Index>> rows_;
    Scaling scaling_;
};

/// The scaling that `scale`, `mean` and `std` ask for.
Scaling scaling_of(const DataOptions& options);

/// For a model with named inputs or outputs. Each list has a dataset for each name, in the model's
/// order: the first gives its inputs, and the second its targets.
Dataset joined(const std::vector<Dataset>& inputs, const std::vector<Dataset>& targets);

/// Reads one file that has inputs and targets, or one for each; docs/data.md has the formats.
Dataset load_dataset(const Path& inputs, const Path& targets = {});
/// Like load_dataset(), and applies the settings of `options` that are about tables.
Dataset load_table(const DataFiles& files, const DataOptions& options);

/// What a job trains and tests on.
struct Data {
    Dataset train;
    std::optional<Dataset> test{};
    DataOptions options{};
    std::optional<Dataset> validation{};
    std::vector<std::string> notes{};  ///< sentences that tell the user what was filled or dropped
};

/// What a run has learnt from its training data. Other data must be prepared in the same way before
/// it is given to that run's weights.
struct Preparation {
    DataNames names{};
    std::optional<Scaling> scaling{};
    std::vector<double> fill{};  ///< the value that replaces a missing one, per input or channel
    TargetScaling targets{};
};

/// Reads, splits and scales a job's data, and checks it against the model.
Data load_data(const Job& job);
/// Like load_data(job), but takes what `given` holds in place of learning it from the data.
Data load_data(const Job& job, const Preparation& given);

/// What `ganglion train` takes from the checkpoint that a job resumes, or from `train.init`.
Preparation inherited_preparation(const Job& job);

}  // namespace ganglion
