#include "program/edges.hpp"

#include "program/sums.hpp"

namespace ganglion {
namespace {

ButterflyPart part_in(const Edge& edge, const SumGroup& group, int rank, Index width) {
    const auto member = std::lower_bound(group.ranks.begin(), group.ranks.end(), rank);
    return {edge.butterfly, group.ranks, static_cast<int>(member - group.ranks.begin()),
            group.features.size(), width};
}

/// Copies a tensor into the part of another that it overlaps, whatever their orders.
View reorder(ProgramBuilder& program, const View& from, View to) {
    for (const Box& held : from.plan().boxes) {
        for (const Box& wanted : to.plan().boxes) {
            const Box box = intersect(held, wanted);
            if (!box.empty()) program.copy(from.box(box), to.box(box));
        }
    }
    return to;
}

/// Adds the butterfly of a sum, and returns the tensor with this rank's slice of the result.
View sum_in_group(ProgramBuilder& program, const Edge& edge, const Views& terms, const View& sum) {
    const int rank = program.step.rank;
    const Index width = sum.plan().samples;
    const ButterflyPart part = part_in(edge, *edge.group_of(rank), rank, width);
    std::vector<Items> subtrees;
    for (View term : terms) {
        // A slice has to be consecutive floats.
        if (term.plan().order != Order::samples_last)
            term = reorder(program, term,
                           program.tensor(term.plan().boxes, Order::samples_last, width));
        subtrees.push_back({term});
    }
    View slice = edge.sums.in_place(rank)
                     ? sum
                     : program.tensor(edge.copies.to.boxes[rank], Order::samples_last, width,
                                      sum.precision());
    reduce_scatter(program, Peers::stage, part, subtrees, {slice, part.slice().begin});
    return slice;
}

}  // namespace

View gather(ProgramBuilder& program, const Edge& edge, const View& owned,
            std::optional<Precision> precision) {
    const int rank = program.step.rank;
    const SumGroup* group = edge.group_of(rank);
    if (group == nullptr) return program.fetch(edge.copies, owned, precision);
    const Index width = owned.plan().samples;
    View all = program.tensor(boxes_of(group->features, edge.copies.to.shape), Order::samples_last,
                              width, precision.value_or(owned.precision()));
    program.exchange(edge.copies, {owned}, all);
    all_gather(program, Peers::stage, part_in(edge, *group, rank, width), all);
    return all;
}

View gather_input(ProgramBuilder& program, const Connection& connection, const View& written,
                  std::optional<Precision> precision) {
    View gathered = gather(program, connection.edge, written, precision);
    if (gathered.plan().order == connection.reads.order) return gathered;
    return reorder(program, gathered,
                   program.tensor(connection.reads, gathered.plan().samples, gathered.precision()));
}

Views make_terms(ProgramBuilder& program, const Connection& connection, const View& sum) {
    const int rank = program.step.rank;
    const auto& [reads, terms, edge] = connection;
    if (edge.group_of(rank) == nullptr && edge.sums.in_place(rank)) return {sum};
    const Precision precision =
        terms.join == Terms::Join::copy ? sum.precision() : Precision::float32;
    Views tensors;
    for (const Term& term : terms.of(rank))
        tensors.push_back(program.tensor(term.boxes, terms.order, sum.plan().samples, precision));
    return tensors;
}

void add_terms(ProgramBuilder& program, const Edge& edge, const Views& terms, const View& sum) {
    const bool is_in_group = edge.group_of(program.step.rank) != nullptr;
    program.exchange(edge.sums,
                     is_in_group ? Views{sum_in_group(program, edge, terms, sum)} : terms, sum);
}

}  // namespace ganglion
