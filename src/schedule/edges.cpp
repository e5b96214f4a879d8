#include "schedule/edges.hpp"

namespace ganglion {
namespace {

bool in_butterfly(const StepSchedule& schedule, const Edge& edge) {
    return schedule.rank < edge.butterfly.ranks;
}

}  // namespace

TensorId gather_input(StepSchedule& schedule, const LayerPlacement& reader, TensorId written) {
    const Edge& edge = reader.input;
    if (!in_butterfly(schedule, edge)) return schedule.fetch(edge.forward, written);
    const TensorId read = schedule.tensor(reader.reads);
    schedule.start_exchange(edge.forward, {written}, read);
    schedule.finish_exchange(edge.forward, {written}, read);
    schedule.add(Spread{edge.butterfly, read}, {read});
    return read;
}

TensorIds gradient_terms(StepSchedule& schedule, const LayerPlacement& reader, TensorId gradient) {
    if (!in_butterfly(schedule, reader.input) && reader.input.backward.in_place(schedule.rank))
        return {gradient};
    TensorIds terms;
    for (const Term& term : reader.input_gradient.of(schedule.rank))
        terms.push_back(schedule.tensor(term.boxes, reader.input_gradient.order));
    return terms;
}

void scatter_gradient(StepSchedule& schedule, const Edge& edge, const TensorIds& terms,
                      TensorId gradient, const std::function<void()>& meanwhile) {
    if (in_butterfly(schedule, edge)) {
        schedule.add(StartHalving{edge.butterfly, terms[0]}, terms);
        meanwhile();
        schedule.add(FinishHalving{edge.butterfly}, terms);
    }
    schedule.start_exchange(edge.backward, terms, gradient);
    if (!in_butterfly(schedule, edge)) meanwhile();
    schedule.finish_exchange(edge.backward, terms, gradient);
}

}  // namespace ganglion
