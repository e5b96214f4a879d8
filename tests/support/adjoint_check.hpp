#pragma once

#include <numeric>

#include "comm/mpi_carrier.hpp"
#include "partition/tree.hpp"
#include "passes/passes.hpp"
#include "program/edges.hpp"
#include "program/sums.hpp"
#include "runtime/runner.hpp"
#include "tests/support/draws.hpp"

namespace ganglion::testing {

/// Small whole numbers, so that every sum of their products is exact.
inline std::vector<float> some_integers(Index count, Draws& draws) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(draws.between(-9, 9));
    return values;
}

inline void put(ProgramBuilder& program, const View& to, const std::vector<float>& values) {
    program.add(HostCall{
        "put", [values](const HostArrays& arrays) { arrays.outputs[0] = values; }, {}, {to}});
}

/// Adds the dot product of a tensor and some values to `sum`, when the program runs.
inline void add_dot(ProgramBuilder& program, const View& view, const std::vector<float>& values,
                    Index& sum) {
    const auto dot = [values, &sum](const HostArrays& arrays) {
        sum += static_cast<Index>(
            std::inner_product(values.begin(), values.end(), arrays.inputs[0].begin(), 0.0));
    };
    program.add(HostCall{"dot", dot, {view}, {}});
}

/// Has `write` write a program for a model, and runs it on `reference`.
inline void run_once(const RankGroups& ranks, const Graph& graph, const Placement& placement,
                     Index samples, const std::function<void(ProgramBuilder&)>& write) {
    const auto backend = make_backend({.backend = BackendKind::reference, .threads = 1});
    auto program = std::make_unique<Program>(StepSetting(
        graph, placement, ranks.all.rank(), backend->kind, {.share = BatchShare::whole(samples)}));
    ProgramBuilder builder(*program);
    builder.enter(Phase::loss);
    write(builder);
    route_exchanges(*program, chunk_floats(ranks.all));
    assign_buffers(*program);
    const ParameterStore no_parameters({}, *backend);
    const auto carrier = make_mpi_carrier(ranks.all, *backend);
    Runner runner(ranks, graph, *backend, *carrier, no_parameters);
    runner.load(std::move(program));
    runner.run({});
}

/// Collective. Each rank is a replica, and adds `count` floats, in both ways that there are.
inline bool replicas_add_in_tree_order(const Communicator& ranks, Index count) {
    const Graph graph = resolve(Model(1).add(Dense{.size = 1}), 1);
    const Placement placement = place(graph, 1, {.replicas = ranks.size()});
    std::vector<float> expected(count);
    for (Index i = 0; i < count; ++i)
        expected[i] = ordered_sum(ranks.size(), 1,
                                  [&](float, Index rank) { return Draws(rank).reals(count)[i]; });
    std::vector<int> members(ranks.size());
    std::iota(members.begin(), members.end(), 0);
    const ButterflyPart part{placement.over_replicas, members, ranks.rank(), count, 1};
    bool right = false;
    const Communicator alone = ranks.split(ranks.rank());
    run_once({ranks, alone, ranks, alone, alone}, graph, placement, 1,
             [&](ProgramBuilder& program) {
                 const View whole = program.scratch(count);
                 const View sliced = program.scratch(count);
                 for (const View& values : {whole, sliced})
                     put(program, values, Draws(ranks.rank()).reals(count));
                 sum_over(program, Peers::counterparts, whole);
                 reduce_scatter(program, Peers::counterparts, part, {{sliced}}, {sliced});
                 all_gather(program, Peers::counterparts, part, sliced);
                 const auto check = [&](const HostArrays& arrays) {
                     right = arrays.inputs[0] == expected && arrays.inputs[1] == expected;
                 };
                 program.add(HostCall{"check", check, {whole, sliced}, {}});
             });
    return right;
}

/// Collective. Returns <F x, y> and <x, F' y> for the edge F in front of a model's second layer.
/// Each term of the gradient is a y of its own, for the boxes that it covers.
inline std::pair<Index, Index> adjoint_products(const Communicator& world, const Model& model,
                                                Index message_limit) {
    const Communicator ranks = world.split(0);
    ranks.set_message_limit(message_limit);
    const Graph graph = resolve(model, ranks.size());
    const Placement placement = place(graph, ranks.size());
    const Connection& reader = placement.layers[1].input();
    Draws draws(ranks.rank());
    Index forward = 0;
    Index backward = 0;
    run_once({ranks, ranks, ranks, ranks, ranks}, graph, placement, 3,
             [&](ProgramBuilder& program) {
                 const View x = program.tensor(placement.layers[0].writes);
                 const View gradient = program.tensor(placement.layers[0].writes);
                 const std::vector<float> x_values = some_integers(x.size(), draws);
                 put(program, x, x_values);
                 const View read = gather_input(program, reader, x);
                 const Views terms = make_terms(program, reader, gradient);
                 for (const View& term : terms) {
                     for (const Box& box : term.plan().boxes)
                         program.copy(read.box(box), term.box(box));
                     const std::vector<float> y = some_integers(term.size(), draws);
                     add_dot(program, term, y, forward);
                     put(program, term, y);
                 }
                 add_terms(program, reader.edge, terms, gradient);
                 add_dot(program, gradient, x_values, backward);
             });
    return {ranks.sum(forward), ranks.sum(backward)};
}

}  // namespace ganglion::testing
