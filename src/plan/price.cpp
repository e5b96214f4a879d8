#include "plan/price.hpp"

#include "job/validate.hpp"
#include "partition/microbatches.hpp"

namespace ganglion {
namespace {

Graph checked_graph(const Job& job, Index ranks) {
    check_between("--ranks", ranks, 1, Index{1} << 22);
    validate(job.train);
    return resolve(job.model, static_cast<int>(ranks));
}

}  // namespace

void StepVisitor::visit(const Instruction& instruction) {
    if (instruction.as<FinishMessages>() != nullptr) return wait();
    const auto* list = instruction.as<StartMessages>();
    if (list == nullptr) return work(work_of(program, instruction));
    const auto tell = [&](auto what, const Message& message) {
        (this->*what)(program.rank_of(list->peers, message.peer),
                      program.bytes_of(message.data.view()));
    };
    for (const Message& each : list->receives) tell(&StepVisitor::receive, each);
    for (const Message& each : list->sends)
        tell(list->peers == Peers::pipeline ? &StepVisitor::post : &StepVisitor::send, each);
}

PlannedLaunch::PlannedLaunch(const Job& planned, Index ranks)
    : job(planned),
      batch(job.data.synthetic > 0 ? std::min(job.train.batch, job.data.synthetic)
                                   : job.train.batch),
      graph(checked_graph(job, ranks)),
      placement(place(graph, group_size(job.run, ranks, std::ssize(graph.layers)), job.run)) {
    job.train = with_sample_grain(job.train, job.model);
    check_microbatch(graph, job.run, job.train);
}

void PlannedLaunch::rearrange(const RunOptions& run) {
    job.run = run;
    placement.arrange(graph, run);
}

StepSetting PlannedLaunch::step(int rank, bool traced) const {
    StepGoal goal = StepGoal::training(graph, job.train, batch, placement.replicas.ranks(),
                                       placement.coordinates_of(rank).replica, traced);
    for (LossGoal& loss : goal.losses) {
        // The data is not read, so files are taken to have a class for each pixel if they can.
        const Shape output = graph.layers[graph.outputs[loss.output].position].output;
        loss.per_pixel = job.data.synthetic == 0 && loss.kind == LossKind::cross_entropy &&
                         output.channels > 1 && output.pixels() > 1;
        // The messages of a program's own loss are not known, so those of the commonest stand in.
        if (loss.kind == LossKind::custom) loss.kind = LossKind::cross_entropy;
    }
    return {graph, placement, rank, job.run.backend, goal};
}

}  // namespace ganglion
