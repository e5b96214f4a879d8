#include <ganglion/analysis.hpp>
#include <ganglion/float_mode.hpp>

#include "job/validate.hpp"
#include "plan/advice.hpp"
#include "plan/timeline.hpp"

namespace ganglion {
namespace {

/// The program, MPI and HDF5, as measured with Open MPI on one node.
constexpr double process_bytes = 32 << 20;
/// The kernels' packed operands, for each sample.
constexpr Index scratch_floats = 16384;

class Totals final : public StepVisitor {
public:
    Totals(const Program& counted, RankPlan& plan) : StepVisitor(counted), plan_(plan) {}

    void work(Work work) override { plan_.multiply_adds += work.multiply_adds; }
    void send(int /*peer*/, Index bytes) override { plan_.traffic_bytes += bytes; }

private:
    RankPlan& plan_;
};

/// Counts an exchange without listing its messages, which may be as many as the ranks. Values count
/// on the rank that fetches them, and sums on the rank that sends them.
Index exchange_bytes(const Program& program, const Exchange& exchange) {
    const ExchangeRoute& route = *exchange.route;
    const Boxes& wanted = route.to.boxes[program.step.rank];
    Index features = 0;
    for (const Box& box : wanted)
        features += route.is_sum ? 0 : intersect(box, whole(route.to.shape)).size();
    for (const Term& term : route.from.of(program.step.rank)) {
        features += route.is_sum ? size_of(term.boxes) : 0;
        for (const Box& held : term.boxes) {
            for (const Box& box : wanted) features -= intersect(held, box).size();
        }
    }
    const TensorPlan& to = program[program[exchange.to.view()].tensor];
    return features * to.samples * bytes_of(exchange.precision_in_transit(to.precision()));
}

/// The floats that a rank keeps in host memory: synthetic data, and a batch being put together.
Index host_floats(const Job& job, const StepSetting& step) {
    const Index pass_floats =
        scratch_floats + size_of(step.placement.layers[0].input().reads.boxes[step.rank]);
    Index floats = job.data.synthetic * job.model.input.size() +
                   step.microbatch_size * pass_floats * step.positions_of(0);
    for (const LossGoal& loss : step.goal.losses) {
        const GraphNode& layer = step.graph.layers[step.layer_of(loss)];
        const Index own = step.placement.losses[loss.output].owners.of(step.rank).size();
        floats += (job.data.synthetic * (loss.labels ? 1 : layer.output.size()) +
                   step.goal.share.samples() * (loss.labels ? 1 : own)) *
                  layer.columns();
    }
    return floats;
}

}  // namespace

RankPlan plan_rank(const PlannedLaunch& launch, int rank) {
    const std::unique_ptr<const Program> program = compile_outline(launch.step(rank));
    const StepSetting& step = program->step;
    RankPlan plan;
    for (const LayerPlacement& placed : launch.placement.layers) {
        const bool is_here = step.computes(plan.neurons.size());
        plan.neurons.push_back(is_here ? placed.work_of(step.rank) : Range{});
        plan.inputs.push_back(is_here ? placed.grid.inputs_of(step.rank) : Range{});
    }
    const bool traces = !launch.job.fit.output.trace_steps.empty();
    plan.bytes = static_cast<Index>(
        process_bytes + static_cast<double>(host_floats(launch.job, step)) * sizeof(float) +
        (traces ? program_bytes(*compile_outline(launch.step(rank, true)))
                : program_bytes(*program)));
    Totals totals(*program, plan);
    for (const Instruction& instruction : program->instructions) {
        totals.visit(instruction);
        if (const auto* exchange = instruction.as<StartExchange>())
            plan.traffic_bytes += exchange_bytes(*program, *exchange);
    }
    if (step.goal.share.idle()) plan.multiply_adds = 0;
    return plan;
}

std::string program_text(const Job& job, Index ranks, Index rank) {
    const StandardFloatMode mode;
    const PlannedLaunch launch(job, ranks);
    check_between("--rank", rank, 0, ranks - 1);
    return to_text(*compile_step(launch.step(static_cast<int>(rank))));
}

LaunchPlan plan_launch(const Job& job, Index ranks, Index node_ranks) {
    const StandardFloatMode mode;
    const PlannedLaunch launch(job, ranks);
    LaunchPlan plan{ranks, job.run.replicas, launch.batch};
    for (const GraphNode& layer : launch.graph.layers) {
        const LayerPlacement& placed = launch.placement.layers[layer.position];
        plan.layers.push_back({layer.name,
                               placed.banded()      ? "rows"
                               : layer.output.image ? "channels"
                                                    : "neurons",
                               placed.busy_ranks()});
        if (!layer.split.can_split_inputs) continue;
        plan.layers.back().grid = {placed.grid.rows.ranks(), placed.grid.columns.ranks()};
    }
    plan.advice = grid_advice(launch.graph, launch.placement.ranks(), job.run).value_or("");
    plan.stage_starts = launch.placement.stages.starts;
    plan.stage_starts.pop_back();
    plan.microbatch = launch.step(0).microbatch_size;
    double total = 0;
    double most = 0;
    for (int rank = 0; rank < ranks; ++rank) {
        const RankPlan& own = plan.each_rank.emplace_back(plan_rank(launch, rank));
        plan.bytes_sent_per_step += own.traffic_bytes;
        plan.peak_rank_bytes = std::max(plan.peak_rank_bytes, own.bytes);
        total += own.multiply_adds;
        most = std::max(most, own.multiply_adds);
    }
    plan.balance = most > 0 ? total / most / static_cast<double>(ranks) : 1;
    if (const Cluster cluster = Cluster::of(job, ranks, node_ranks); cluster.has_gpus)
        plan.time = estimate_step(launch, cluster).time;
    return plan;
}

}  // namespace ganglion
