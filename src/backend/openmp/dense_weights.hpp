#pragma once

// A dense layer's weight gradient, and its update. The lanes hold the inputs of one panel.

#include "backend/openmp/panels.hpp"
#include "backend/openmp/team.hpp"
#include "backend/openmp/tiler.hpp"

namespace ganglion {

/// Gives the gradient of some neurons in one panel its place: in the weights' gradient, or straight
/// in their update.
class PanelUpdate {
public:
    PanelUpdate(const DenseBackward& task, const Kernels& kernels, Index panel, Range neurons);

    /// Asks for the memory that the update changes, but perhaps for the weights themselves.
    void prefetch(Prefetcher& prefetcher, bool with_weights = true) const;
    /// Where the gradient is to be written. `spare` has room for [neurons][the panel's width].
    float* gradient(float* spare);
    /// Sets a tile's output to that, or has the tile make the update itself.
    void aim(Tile& tile, float* spare);
    /// After the gradient has been written.
    void finish() const;

    /// The columns that the tiles must compute. The last ones may be padding, with inputs of 0.
    static Index columns(const Panels& panels, Index panel) {
        return round_up(panels.columns(panel).size(), 16);
    }

private:
    const Update* rule_;  ///< that finish() applies
    const Kernels& kernels_;
    Panels panels_;
    Index panel_;
    Index floats_;
    Slots slots_;
    float descent_;
};

/// Computes the weight gradient of a task as a blocked product.
void multiply_weight_gradient(const DenseBackward& task, const Kernels& kernels, Team& team);

/// Packs a panel's inputs for some samples, as strips of PanelUpdate::columns().
void pack_inputs(const DenseBackward& task, const Kernels& kernels, Index panel, Range samples,
                 float* to);

}  // namespace ganglion
