#include <ganglion/analysis.hpp>
#include <ganglion/float_mode.hpp>

#include "runtime/advice.hpp"
#include "runtime/price.hpp"
#include "runtime/scheduler.hpp"

namespace ganglion {
namespace {

/// The program, MPI and HDF5, as measured with Open MPI on one node.
constexpr double process_bytes = 32 << 20;
/// The kernels' packed operands, for each sample.
constexpr Index scratch_floats = 16384;

/// Counts an exchange without listing its messages, which may be as many as the ranks.
class Totals final : public StepVisitor {
public:
    Totals(const StepSchedule& counted, RankPlan& plan) : StepVisitor(counted), plan_(plan) {}

    void work(Work work) override { plan_.multiply_adds += work.multiply_adds; }
    void send(int /*peer*/, Index bytes) override { plan_.traffic_bytes += bytes; }
    void receive(int /*peer*/, Index /*bytes*/) override {}
    void wait() override {}

    /// Values count on the rank that fetches them, and sums on the rank that sends them.
    void start_exchange(const ExchangeRoute& route, Index samples) override {
        const Boxes& wanted = route.to.boxes[rank_];
        Index features = 0;
        for (const Box& box : wanted)
            features += route.is_sum ? 0 : intersect(box, whole(route.to.shape)).size();
        for (const Term& term : route.from.of(rank_)) {
            features += route.is_sum ? size_of(term.boxes) : 0;
            for (const Box& held : term.boxes) {
                for (const Box& box : wanted) features -= intersect(held, box).size();
            }
        }
        plan_.traffic_bytes += features * samples * Index{sizeof(float)};
    }
    void finish_exchange(const ExchangeRoute& /*route*/, Index /*samples*/) override {}

private:
    int rank_ = schedule.rank;
    RankPlan& plan_;
};

/// The floats that a rank keeps in host memory: synthetic data, and a batch being put together.
Index host_floats(const PlannedLaunch& launch, const StepSchedule& schedule) {
    const Job& job = launch.job;
    const Index targets =
        job.train.loss == LossKind::cross_entropy ? 1 : launch.graph.output().size();
    const Index pass_floats =
        scratch_floats + size_of(launch.placement.layers[0].input().reads.boxes[schedule.rank]);
    const Index target_floats =
        schedule.goal.labels ? 1 : launch.placement.loss.owners.of(schedule.rank).size();
    return job.data.synthetic * (job.model.input.size() + targets * schedule.positions) +
           (schedule.microbatch_size * pass_floats +
            schedule.goal.share.samples() * target_floats) *
               schedule.positions;
}

}  // namespace

RankPlan plan_rank(const PlannedLaunch& launch, const StepSchedule& schedule) {
    RankPlan plan;
    for (const LayerPlacement& placed : launch.placement.layers) {
        const bool is_here = schedule.computes(plan.neurons.size());
        plan.neurons.push_back(is_here ? placed.work_of(schedule.rank) : Range{});
        plan.inputs.push_back(is_here ? placed.grid.inputs_of(schedule.rank) : Range{});
    }
    const bool traces = !launch.job.fit.output.trace_steps.empty();
    const int rank = launch.placement.rank_of(schedule.seat);
    plan.bytes = static_cast<Index>(
        process_bytes + static_cast<double>(host_floats(launch, schedule)) * sizeof(float) +
        (traces ? schedule_bytes(*launch.schedule(rank, true)) : schedule_bytes(schedule)));
    Totals(schedule, plan).visit_step();
    if (schedule.goal.share.idle()) plan.multiply_adds = 0;
    return plan;
}

LaunchPlan plan_launch(const Job& job, Index ranks) {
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
        if (!layer.can_split_inputs) continue;
        plan.layers.back().grid = {placed.grid.rows.ranks(), placed.grid.columns.ranks()};
    }
    plan.advice = grid_advice(launch.graph, launch.placement.ranks(), job.run).value_or("");
    plan.stage_starts = launch.placement.stages.starts;
    plan.stage_starts.pop_back();
    plan.microbatch = launch.schedule(0)->microbatch_size;
    double total = 0;
    double most = 0;
    for (int rank = 0; rank < ranks; ++rank) {
        const RankPlan& own =
            plan.each_rank.emplace_back(plan_rank(launch, *launch.schedule(rank)));
        plan.bytes_sent_per_step += own.traffic_bytes;
        plan.peak_rank_bytes = std::max(plan.peak_rank_bytes, own.bytes);
        total += own.multiply_adds;
        most = std::max(most, own.multiply_adds);
    }
    plan.balance = most > 0 ? total / most / static_cast<double>(ranks) : 1;
    return plan;
}

}  // namespace ganglion
