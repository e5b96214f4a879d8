#pragma once

// A fully connected layer's weights, cut into cells by neurons and by inputs.

#include <vector>

#include "partition/transfers.hpp"

namespace ganglion {

/// A rank holds the weights of one row of the grid, which is a range of neurons, for one column,
/// which is a range of inputs. The ranks of a row add their partial sums in the forward pass, and
/// those of a column in the backward pass. Ranks past the last cell hold no weights.
class Grid {
public:
    Grid() = default;
    /// Each part of a split is whole leaves. Empty parts at the end are dropped.
    Grid(Split neuron_split, Split input_split);

    Split rows;
    Split columns;

    /// Whether a neuron's weights are on several ranks.
    bool splits_inputs() const { return columns.ranks() > 1; }
    int busy_ranks() const { return static_cast<int>(cells_.size()); }
    Range neurons_of(int rank) const {
        return rank < busy_ranks() ? rows.of(cells_[rank].row) : Range{};
    }
    Range inputs_of(int rank) const {
        return rank < busy_ranks() ? columns.of(cells_[rank].column) : Range{};
    }

private:
    struct Cell {
        int row;
        int column;
    };

    void number_cells(Range row_range, Range column_range);

    std::vector<Cell> cells_;  ///< the cell of each rank that has one
};

}  // namespace ganglion
