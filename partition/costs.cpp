#include "partition/costs.hpp"

#include "partition/ghost_windows.hpp"

namespace ganglion {

Index weight_count(const GraphNode& layer) {
    if (layer.is<Dense>()) return GhostWindows::of(layer).weight_count();
    if (layer.is<Conv>())
        return layer.output.channels * layer.input.channels * layer.window.kernel.size();
    if (layer.is<LayerNorm>()) return layer.output.size();
    return layer.is<BatchNorm>() ? layer.output.channels : 0;
}

Index stored_parameters(const GraphNode& layer, const LayerPlacement& placed, int rank) {
    const Index rows = placed.banded() ? placed.owners.total() : placed.owners.of(rank).size();
    if (layer.is<Dense>()) return rows * (GhostWindows::of(layer).widest() + 1);
    const Index width = weight_count(layer) / layer.output.channels;
    return rows * (layer.is<Conv>() ? width + 1 : 2 * width);
}

double rank_bytes(const Graph& model, const Placement& placement, int rank, Index batch,
                  Index copies) {
    double parameters = 0;
    double features = 0;
    for (std::size_t position = 0; position < model.layers.size(); ++position) {
        const LayerPlacement& placed = placement.layers[position];
        parameters += static_cast<double>(stored_parameters(model.layers[position], placed, rank));
        // The output and its gradient; the input, and the input gradient as sent and as received.
        features += static_cast<double>(2 * size_of(placed.writes.boxes[rank]));
        if (position > 0 && placed.reads.ranks() == 1 &&
            placed.reads == placement.layers[position - 1].writes)
            continue;
        features += static_cast<double>(size_of(placed.reads.boxes[rank]));
        if (position > 0 && !placed.backward_reads.boxes.empty())
            features += static_cast<double>(size_of(placed.backward_reads.boxes[rank]));
        for (const Term& term : placed.input_gradient.of(rank)) {
            if (position > 0) features += 2 * static_cast<double>(size_of(term.boxes));
        }
    }
    return sizeof(float) *
           (parameters * static_cast<double>(copies) + features * static_cast<double>(batch));
}

}  // namespace ganglion
