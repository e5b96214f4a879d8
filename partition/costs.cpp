#include "partition/costs.hpp"

#include "partition/windows.hpp"

namespace ganglion {

Index weight_count(const ResolvedLayer& layer) {
    return layer.is<Dense>() ? Windows::of(layer).weight_count() : 0;
}

Index stored_parameters(const ResolvedLayer& layer, const LayerPlacement& placed, int rank) {
    return layer.is<Dense>() ? placed.owners.of(rank).size() * (Windows::of(layer).widest() + 1)
                             : 0;
}

double rank_bytes(const ResolvedModel& model, const Placement& placement, int rank, Index batch,
                  Index copies) {
    double parameters = 0;
    double features = 0;
    for (std::size_t position = 0; position < model.layers.size(); ++position) {
        const LayerPlacement& placed = placement.layers[position];
        parameters += static_cast<double>(stored_parameters(model.layers[position], placed, rank));
        // The output and its gradient; the input, and the input gradient as sent and as received.
        features += static_cast<double>(2 * size_of(placed.writes.boxes[rank]) +
                                        size_of(placed.reads.boxes[rank]));
        for (const Term& term : placed.input_gradient.terms) {
            if (term.rank == rank && position > 0)
                features += 2 * static_cast<double>(size_of(term.boxes));
        }
    }
    return sizeof(float) *
           (parameters * static_cast<double>(copies) + features * static_cast<double>(batch));
}

}  // namespace ganglion
