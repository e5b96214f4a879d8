#pragma once

// All that one rank's program depends on.

#include "program/parameter_layout.hpp"

namespace ganglion {

/// One replica's part of a batch.
struct BatchShare {
    Index batch = 0;  ///< the samples of all replicas
    Range own;        ///< those of this replica

    static BatchShare whole(Index samples) { return {samples, {0, samples}}; }

    /// True if this replica got no samples of the batch. It still has to take part in the sums, so
    /// it works on one sample, whose results count as zeros.
    bool idle() const { return own.empty(); }
    Index samples() const { return std::max<Index>(own.size(), 1); }
    bool operator==(const BatchShare&) const = default;
};

/// What a built-in loss needs to know besides its kind.
struct LossSettings {
    std::vector<float> class_weights{};  ///< empty if all classes count the same
    float label_smoothing = 0;
    float huber_delta = 1;
    bool of_probabilities = false;  ///< the last layer ends with a sigmoid

    bool operator==(const LossSettings&) const = default;
};

/// The loss of one of the graph's outputs, and the form of its targets.
struct LossGoal {
    std::size_t output = 0;
    LossKind kind = LossKind::cross_entropy;
    bool per_pixel = false;  ///< the targets are a class for each pixel
    bool labels = false;     ///< the targets are the number of one class for each column
    bool weighted = false;   ///< each column's loss has a factor, in LossData::weights
    LossSettings settings{};

    bool operator==(const LossGoal&) const = default;
};

/// What a step is to do.
struct StepGoal {
    enum class Kind {
        remember,  ///< as much of the forward pass as fills the cache
        predict,   ///< the forward pass
        score,     ///< and each sample's loss
        train      ///< and the backward pass and the update
    };

    Kind kind = Kind::predict;
    BatchShare share{};
    /// Training has one for each output. Any other step has one, whose output it computes.
    std::vector<LossGoal> losses = std::vector<LossGoal>(1);
    Index sample_grain = 1;
    std::optional<float> clip_norm{};
    Index optimizer_arrays = 0;  ///< for each parameter
    /// Keeps every gradient, and pauses before the update, so that they can be written out.
    bool traced = false;
    /// If set, only this layer's output can be read afterwards. The others share their memory.
    std::optional<std::size_t> only_output{};
    std::optional<Index> positions{};  ///< of a sample, for a graph that takes_any_length
    /// If not 0, keys and values go to StepData::cache, which has room for this many tokens.
    Index cache_columns = 0;

    /// A step of training on a batch of `samples`, as one of the replicas takes it. The
    /// options must have their `sample_grain` filled in.
    static StepGoal training(const Graph& graph, const TrainOptions& train, Index samples,
                             int replicas, int replica, bool traced);

    bool trains() const { return kind == Kind::train; }
    bool operator==(const StepGoal&) const = default;
};

/// A goal, and the rank that is to reach it. The graph and the placement must outlive it.
struct StepSetting {
    StepSetting(const Graph& its_graph, const Placement& its_placement, int rank_in_launch,
                BackendKind its_backend, StepGoal its_goal, std::uint64_t its_seed = 0);

    const Graph& graph;
    const Placement& placement;
    RankCoordinates coordinates;
    int rank;  ///< within the stage
    BackendKind backend;
    StepGoal goal;
    std::uint64_t seed;
    std::vector<ParameterLayout> parameters;
    Index microbatch_size;  ///< in samples; the last microbatch may be shorter

    /// The layers of this rank's stage.
    Range layers() const { return placement.stages.of(coordinates.stage); }
    bool computes(std::size_t layer) const { return layers().contains(static_cast<Index>(layer)); }
    bool is_last_stage() const { return coordinates.stage + 1 == placement.stages.ranks(); }
    std::span<const ParameterLayout> parameters_of(std::size_t layer) const {
        return of_layer(std::span(parameters), layer);
    }
    Index microbatches() const { return divide_up(goal.share.samples(), microbatch_size); }

    /// Of each sample of a layer's output in this step; 1 unless that is a sequence.
    Index positions_of(std::size_t layer) const {
        const GraphNode& node = graph.layers[layer];
        return node.positions > 0 && graph.takes_any_length
                   ? goal.positions.value_or(node.positions)
                   : node.columns();
    }
    /// Of that output on this replica. A layer treats each token of a sequence as a sample.
    Index columns_of(std::size_t layer) const { return goal.share.samples() * positions_of(layer); }

    std::size_t layer_of(const LossGoal& loss) const { return graph.outputs[loss.output].position; }
    /// The one whose output a step that does not train computes.
    std::size_t output_layer() const { return layer_of(goal.losses[0]); }
    /// Where a loss reads its outputs.
    const LayerPlacement& placed(const LossGoal& loss) const {
        return (loss.per_pixel ? placement.pixel_losses : placement.losses)[loss.output];
    }

    /// Whether a training step is to free each layer's output as soon as it can.
    bool saves_memory() const {
        return microbatches() > 1 || placement.recompute || graph.model.is_partly_frozen();
    }

    /// Whether one pass of this rank covers every sample and every layer.
    bool has_whole_batch() const {
        return placement.replicas.ranks() == 1 && !placement.pipelined() && microbatches() == 1;
    }
};

}  // namespace ganglion
