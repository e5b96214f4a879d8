#include "program/step_setting.hpp"

#include "partition/microbatches.hpp"

namespace ganglion {

StepGoal StepGoal::training(const Graph& graph, const TrainOptions& train, Index samples,
                            int replicas, int replica, bool traced) {
    std::vector<LossGoal> losses;
    for (const GraphOutput& output : graph.outputs) {
        const LossKind kind = output.loss.value_or(train.loss);
        losses.push_back({.output = losses.size(),
                          .kind = kind,
                          .labels = kind == LossKind::cross_entropy,
                          .weighted = !graph.model.outputs.empty()});
    }
    return {.kind = Kind::train,
            .share = {samples, replica_share(samples, train.sample_grain, replicas, replica)},
            .losses = losses,
            .sample_grain = train.sample_grain,
            .clip_norm = train.clip_norm,
            .optimizer_arrays = std::ssize(optimizer_array_names(train)),
            .traced = traced};
}

StepSetting::StepSetting(const Graph& its_graph, const Placement& its_placement, int rank_in_launch,
                         BackendKind its_backend, StepGoal its_goal, std::uint64_t its_seed)
    : graph(its_graph),
      placement(its_placement),
      coordinates(placement.coordinates_of(rank_in_launch)),
      rank(coordinates.rank),
      backend(its_backend),
      goal(std::move(its_goal)),
      seed(its_seed),
      parameters(lay_out_parameters(graph, placement, coordinates, backend)),

      microbatch_size(goal.trains() ? ganglion::microbatch_size(
                                          graph, placement.microbatch, placement.stages.ranks(),
                                          goal.share.samples(), goal.sample_grain)
                                    : goal.share.samples()) {}

}  // namespace ganglion
