#pragma once

// Data that is a list of examples of any length. docs/data.md describes its file.

#include "data/array.hpp"
#include "data/checks.hpp"

namespace ganglion {

/// The tokens of one row of a batch, before it is padded.
struct ExampleRow {
    std::vector<float> tokens;
    std::vector<float> weights;   ///< of each as a target; 0 for the first of an example
    std::vector<Range> examples;  ///< where each lies; what lies between them is padding
};

/// The inputs of such a dataset, and also its targets. A row has one example, or several that are
/// packed. Its width is that of the longest row, and read() pads the others with zeros.
class Examples final : public Array {
public:
    /// All examples, one after another.
    struct List {
        SharedArray tokens{};
        SharedArray weights{};        ///< null if all are 1
        std::vector<Index> starts{};  ///< and after the last, the number of tokens

        Index size() const { return std::ssize(starts) - 1; }
        Index length(Index example) const { return starts[example + 1] - starts[example]; }
    };
    /// An example, and where in its row it starts.
    struct Place {
        Index example;
        Index column;
    };
    using Row = std::vector<Place>;

    /// Gives each example a row of its own.
    static Dataset dataset_of(const std::string& name, List list);
    /// The same examples in other rows.
    Dataset in_rows(const std::vector<Row>& rows, About about) const;

    Examples(const std::string& name, std::shared_ptr<const List> list,
             const std::vector<Row>& rows, Index longest, About about);

    const List& list() const { return *list_; }
    std::span<const Place> places(Index row) const;
    /// Up to the end of its last example.
    Index length(Index row) const;
    void read_row(Index row, ExampleRow& out) const;

    void read(Index row, Range columns, float* out) const override { copy(row, columns, out); }
    void read(Index row, Range columns, double* out) const override { copy(row, columns, out); }
    KeptType kept_type() const override { return KeptType::float32; }

private:
    template <class Value>
    void copy(Index row, Range columns, Value* out) const {
        ExampleRow whole;
        read_row(row, whole);
        whole.tokens.resize(width());
        std::copy_n(whole.tokens.begin() + columns.begin, columns.size(), out);
    }

    std::shared_ptr<const List> list_;
    std::vector<Place> places_;      ///< row after row
    std::vector<Index> row_starts_;  ///< in `places_`
};

/// Null unless the data is a list of examples.
inline const Examples* examples_of(const Dataset& data) {
    return dynamic_cast<const Examples*>(&data.input_array());
}

/// The samples of a sequence model's data, which must not be packed, as examples, in which every
/// token has the weight 1.
Dataset as_plain_examples(const Dataset& data);

}  // namespace ganglion
