#pragma once

#include "train/batches.hpp"
#include "train/clipping.hpp"
#include "train/objective.hpp"

namespace ganglion {

/// The training step. It knows nothing of files. Every call is collective, and steps count from 1.
class Descent {
public:
    /// The optimiser starts with no state. `options` must outlive it.
    Descent(Engine& engine, const TrainOptions& options, std::unique_ptr<Loss> loss = {});

    /// Returns the loss. Unless it clips, it updates in passing.
    float step(const Dataset& data, Index number);

    /// The same step in two halves, between which every gradient is stored.
    float find_gradients(const Dataset& data, Index number);
    void apply_gradients(Index number);

    Objective objective;
    Batches batches;

private:
    float run_passes(const Dataset& data, Index number, const Update* update, bool traced);

    Engine& engine_;
    const TrainOptions& options_;
    std::optional<Clipping> clipping_;
};

}  // namespace ganglion
