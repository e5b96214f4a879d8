#include "train/memory.hpp"

#include "comm/gpus.hpp"
#include "comm/node.hpp"
#include "compile/compile.hpp"
#include "job/validate.hpp"
#include "machine/machine.hpp"
#include "output/save_reserve.hpp"
#include "program/costs.hpp"

namespace ganglion {

bool reports_gradient_norm(const Graph& graph, const TrainOptions& train) {
    constexpr Index few_weights = Index{1} << 24;
    Index trained = 0;
    for (const GraphNode& layer : graph.layers) {
        for (const ParameterSpec& parameter : layer.parameters)
            trained += parameter.trained ? product(parameter.shape) : 0;
    }
    return train.clip_norm || graph.model.lora || (graph.positions() > 0 && trained <= few_weights);
}

double training_bytes(const Communicator& ranks, const Graph& graph, const RunOptions& run,
                      const TrainOptions& train, Index batch, bool traced,
                      std::optional<Index> positions) {
    const Placement placement = place(graph, group_size(run, ranks.size()), run);
    RankCoordinates coordinates = placement.coordinates_of(ranks.rank());
    coordinates.replica = 0;  // which has the most samples
    StepGoal goal = StepGoal::training(graph, with_sample_grain(train, graph.model), batch,
                                       placement.replicas.ranks(), 0, traced);
    goal.positions = positions;
    if (reports_gradient_norm(graph, train)) goal.clip_norm = 1;
    return program_bytes(
        *compile_outline({graph, placement, placement.rank_of(coordinates), run.backend, goal}));
}

void require_training_memory(const Communicator& ranks, const Graph& model, const RunOptions& run,
                             double tensor_bytes) {
    const std::string purpose = "training this model";
    const bool on_gpu = run.backend == BackendKind::cuda;
    if (on_gpu) require_memory(ranks, run.backend, tensor_bytes, purpose);
    const Index fair_threads = share_cores(ranks).threads;
    const Index threads = run.threads > 0 ? run.threads : fair_threads;
    const double stacks = run.backend == BackendKind::openmp
                              ? static_cast<double>(threads - 1) * thread_stack_bytes()
                              : 0;
    // The save counts twice, since malloc may keep its buffers when SaveReserve is held again.
    const double save = save_bytes(model);
    const double save_in_use = std::min(save, tensor_bytes);
    require_memory(ranks, (on_gpu ? 0 : tensor_bytes) + save_in_use, purpose,
                   stacks + 2 * save - save_in_use);
}

}  // namespace ganglion
