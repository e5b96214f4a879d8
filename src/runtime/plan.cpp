#include <ganglion/analysis.hpp>

#include "layers/parameter.hpp"
#include "partition/costs.hpp"
#include "runtime/step.hpp"

namespace ganglion {
namespace {

/// The program, MPI and HDF5, as measured with Open MPI on one node.
constexpr double process_bytes = 32 << 20;
/// The kernels' packed operands, for each sample.
constexpr Index scratch_floats = 16384;

/// Counts an exchange without listing its messages, which may be as many as the ranks.
class Totals final : public StepVisitor {
public:
    Totals(int rank_in_group, RankPlan& plan) : rank_(rank_in_group), plan_(plan) {}

    void work(Work work) override { plan_.multiply_adds += work.multiply_adds; }
    void send(int /*peer*/, Index bytes) override { plan_.traffic_bytes += bytes; }
    void receive(int /*peer*/, Index /*bytes*/) override {}
    void wait() override {}

    void exchange(const Terms& from, const Layout& to, Index samples, bool forward,
                  Work meanwhile) override {
        Index features = 0;
        for (const Box& box : to.boxes[rank_])
            features += forward ? intersect(box, whole(to.shape)).size() : 0;
        for (const Term& term : from.of(rank_)) {
            features += forward ? 0 : size_of(term.boxes);
            for (const Box& held : term.boxes) {
                for (const Box& box : to.boxes[rank_]) features -= intersect(held, box).size();
            }
        }
        plan_.traffic_bytes += features * samples * Index{sizeof(float)};
        work(meanwhile);
    }

private:
    int rank_;
    RankPlan& plan_;
};

const Split& shown_split(const LayerPlacement& placed) {
    return placed.banded() ? placed.bands : placed.owners;
}

RankPlan plan_rank(const StepPlan& step, int rank) {
    const Job& job = step.job;
    const int in_group = rank % step.group;
    RankPlan plan;
    for (const LayerPlacement& placed : step.placement.layers)
        plan.neurons.push_back(shown_split(placed).of(in_group));
    const Index targets =
        job.train.loss == LossKind::cross_entropy ? 1 : step.model.output().size();
    // The batch and its targets are put together in host memory.
    const Index sample_floats = scratch_floats +
                                size_of(step.placement.layers[0].reads.boxes[in_group]) +
                                2 * step.placement.loss.of(in_group).size();
    const Index data_floats = job.data.synthetic * (job.model.input.size() + targets) +
                              step.samples_of(rank) * sample_floats;
    plan.bytes = static_cast<Index>(
        process_bytes + static_cast<double>(data_floats * sizeof(float)) +
        rank_bytes(step.model, step.placement, in_group, step.samples_of(rank),
                   parameter_copies(job.train, job.run, !job.fit.output.trace_steps.empty())));
    Totals totals(in_group, plan);
    step.walk(rank, totals);
    if (replica_share(step.batch, job.train.sample_grain, step.replicas, rank / step.group).empty())
        plan.multiply_adds = 0;
    return plan;
}

}  // namespace

LaunchPlan plan_launch(const Job& job, Index ranks) {
    const StepPlan step(job, ranks);
    LaunchPlan plan{ranks, step.replicas, step.batch};
    for (std::size_t position = 0; position < step.model.layers.size(); ++position) {
        const GraphNode& layer = step.model.layers[position];
        const LayerPlacement& placed = step.placement.layers[position];
        plan.layers.push_back({layer.name,
                               placed.banded()      ? "rows"
                               : layer.output.image ? "channels"
                                                    : "neurons",
                               shown_split(placed).busy_ranks()});
    }
    double total = 0;
    double most = 0;
    for (int rank = 0; rank < ranks; ++rank) {
        const RankPlan& own = plan.each_rank.emplace_back(plan_rank(step, rank));
        plan.bytes_sent_per_step += own.traffic_bytes;
        plan.peak_rank_bytes = std::max(plan.peak_rank_bytes, own.bytes);
        total += own.multiply_adds;
        most = std::max(most, own.multiply_adds);
    }
    plan.balance = most > 0 ? total / most / static_cast<double>(ranks) : 1;
    return plan;
}

}  // namespace ganglion
