#include "partition/grid.hpp"

#include "partition/tree.hpp"

namespace ganglion {
namespace {

Split without_empty_parts(Split split) {
    split.starts.erase(std::unique(split.starts.begin(), split.starts.end()), split.starts.end());
    return split;
}

}  // namespace

Grid::Grid(Split neuron_split, Split input_split)
    : rows(without_empty_parts(std::move(neuron_split))),
      columns(without_empty_parts(std::move(input_split))) {
    number_cells({0, rows.ranks()}, {0, columns.ranks()});
}

/// Halves the longer side again and again, so that any run of consecutive ranks holds a nearly
/// square patch of the weights. Whatever the size of a node, that keeps most of the traffic of both
/// rows and columns inside it.
void Grid::number_cells(Range row_range, Range column_range) {
    const Index neurons = rows.starts[row_range.end] - rows.starts[row_range.begin];
    const Index inputs = columns.starts[column_range.end] - columns.starts[column_range.begin];
    if (column_range.size() > 1 && (inputs >= neurons || row_range.size() == 1)) {
        const auto [first, second] = halves(column_range);
        number_cells(row_range, first);
        number_cells(row_range, second);
    } else if (row_range.size() > 1) {
        const auto [first, second] = halves(row_range);
        number_cells(first, column_range);
        number_cells(second, column_range);
    } else {
        cells_.push_back({static_cast<int>(row_range.begin), static_cast<int>(column_range.begin)});
    }
}

}  // namespace ganglion
