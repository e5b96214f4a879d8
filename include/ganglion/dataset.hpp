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
};

/// What a table calls things. Other formats have no names.
struct DataNames {
    std::vector<std::string> columns{};  ///< of the inputs
    std::vector<std::string> labels{};   ///< the columns of the targets
    std::vector<std::string> classes{};  ///< by their numbers
};

/// Samples, with or without targets. Copies and subsets share the values.
class Dataset {
public:
    /// From memory: inputs [samples][features], and targets [samples] or [samples][size].
    Dataset(Index samples, std::vector<float> inputs, std::vector<float> targets = {});
    Dataset(std::shared_ptr<const Array> inputs, std::shared_ptr<const Array> targets);

    Index size() const;
    Index features() const;
    Index target_width() const;  ///< 0 with no targets

    /// Some features of a sample, scaled.
    void read_inputs(Index sample, Range features, float* out) const;
    void read_targets(Index sample, Range columns, float* out) const;

    /// A sample's row in the file.
    Index row(Index sample) const { return rows_ ? (*rows_)[sample] : sample; }
    Dataset subset(std::vector<Index> samples) const;
    Dataset scaled(Scaling scaling) const;
    const Scaling& scaling() const { return scaling_; }

    /// For inputs that are stored [samples, rows, columns, channels].
    Dataset channels_first() const;

    DataNames names() const;
    /// From a table's column of ids; or else its row.
    std::string id(Index sample) const;
    /// For the user: how the files were read.
    std::vector<std::string> notes() const;

    /// Of the values as float32, before scaling. It does not depend on the file's format.
    std::uint64_t digest() const;

    /// For the library's own use.
    const Array& input_array() const { return *inputs_; }
    const Array& target_array() const { return *targets_; }

private:
    std::shared_ptr<const Array> inputs_;
    std::shared_ptr<const Array> targets_;
    std::shared_ptr<const std::vector<Index>> rows_;
    Scaling scaling_;
};

/// Reads one file that has inputs and targets, or one for each; docs/data.md has the formats.
Dataset load_dataset(const Path& inputs, const Path& targets = {});
/// The same, with the keys of `options` that are about tables.
Dataset load_table(const DataFiles& files, const DataOptions& options);

/// What a job trains and tests on.
struct Data {
    Dataset train;
    std::optional<Dataset> test{};
    DataOptions options{};
};

/// Reads, splits and scales a job's data, and checks it against the model.
Data load_data(const Job& job);

}  // namespace ganglion
