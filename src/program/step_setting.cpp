#include "program/step_setting.hpp"

#include "partition/microbatches.hpp"

namespace ganglion {

StepGoal StepGoal::training(const TrainOptions& train, Index samples, int replicas, int replica,
                            bool traced) {
    return {.kind = Kind::train,
            .share = {samples, replica_share(samples, train.sample_grain, replicas, replica)},
            .loss = train.loss,
            .sample_grain = train.sample_grain,
            .clip_norm = train.clip_norm,
            .optimizer_arrays = std::ssize(optimizer_array_names(train)),
            .traced = traced,
            .labels = train.loss == LossKind::cross_entropy};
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
      positions(goal.positions.value_or(graph.columns_per_sample())),
      microbatch_size(goal.trains() ? ganglion::microbatch_size(
                                          graph, placement.microbatch, placement.stages.ranks(),
                                          goal.share.samples(), goal.sample_grain)
                                    : goal.share.samples()) {}

}  // namespace ganglion
