#pragma once

#include <numeric>

#include "runtime/runner.hpp"
#include "schedule/edges.hpp"
#include "schedule/shards.hpp"
#include "tests/support/draws.hpp"

namespace ganglion::testing {

/// Fills a tensor with small whole numbers, so that every sum of their products is exact.
inline std::vector<float> fill_with_integers(const Tensor& tensor, Draws& draws) {
    std::vector<float> values(tensor.size());
    for (float& value : values) value = static_cast<float>(draws.between(-9, 9));
    std::copy(values.begin(), values.end(), tensor.data());
    return values;
}

inline Index dot(const Tensor& tensor, const std::vector<float>& other) {
    return static_cast<Index>(std::inner_product(other.begin(), other.end(), tensor.data(), 0.0));
}

inline void run_once(std::unique_ptr<StepSchedule> schedule, const RankGroups& ranks,
                     const Graph& graph, Backend& backend) {
    schedule->finish();
    const ParameterStore no_parameters({}, backend, 0);
    Runner runner(ranks, graph, backend, no_parameters, 0);
    runner.load(std::move(schedule));
    StepData data;
    runner.run(data);
}

/// Collective. Each rank is a replica, and adds `count` floats.
inline bool replicas_add_in_tree_order(const Communicator& ranks, Index count) {
    const auto backend = make_backend({.backend = BackendKind::reference, .threads = 1});
    const Graph graph = resolve(Model(1).add(Dense{.size = 1}), 1);
    const Placement placement = place(graph, 1, {.replicas = ranks.size()});
    auto schedule =
        std::make_unique<StepSchedule>(graph, placement, ranks.rank(), BackendKind::reference,
                                       StepGoal{.share = BatchShare::whole(1)});
    const TensorId values = schedule->scratch(count);
    schedule->compute({}, {values}, [&](Frame& frame) {
        backend->upload(Draws(ranks.rank()).reals(count), frame.data(values));
    });
    sum_over_replicas(*schedule, values, count);
    bool right = true;
    schedule->compute({}, {values}, [&](Frame& frame) {
        for (Index i = 0; i < count; ++i) {
            right &= frame.data(values)[i] == ordered_sum(ranks.size(), 1, [&](float, Index rank) {
                         return Draws(rank).reals(count)[i];
                     });
        }
    });
    const Communicator alone = ranks.split(ranks.rank());
    run_once(std::move(schedule), {ranks, alone, ranks, alone, alone}, graph, *backend);
    return right;
}

/// Collective. Returns <F x, y> and <x, F' y> for the edge F in front of a model's second layer.
/// Each term of the gradient is a y of its own, for the boxes that it covers.
inline std::pair<Index, Index> adjoint_products(const Communicator& world, const Model& model,
                                                Index message_limit) {
    const Communicator ranks = world.split(0);
    ranks.set_message_limit(message_limit);
    const auto backend = make_backend({.backend = BackendKind::reference, .threads = 1});
    const Graph graph = resolve(model, ranks.size());
    const Placement placement = place(graph, ranks.size());
    const LayerPlacement& reader = placement.layers[1];
    auto schedule =
        std::make_unique<StepSchedule>(graph, placement, ranks.rank(), BackendKind::reference,
                                       StepGoal{.share = BatchShare::whole(3)});
    Draws draws(ranks.rank());
    std::vector<float> x_values;
    Index forward = 0;
    Index backward = 0;
    const TensorId x = schedule->tensor(placement.layers[0].writes);
    const TensorId gradient = schedule->tensor(placement.layers[0].writes);
    schedule->compute({}, {x},
                      [&](Frame& frame) { x_values = fill_with_integers(frame[x], draws); });
    const TensorId read = gather_input(*schedule, reader.input(), x);
    const TensorIds terms = make_terms(*schedule, reader.input(), gradient);
    for (const TensorId term : terms) {
        schedule->compute({}, {read, term}, [&, term](Frame& frame) {
            for (const Box& box : frame[term].boxes())
                backend->copy(frame[read].view(box), frame[term].view(box));
            const std::vector<float> seen(frame.data(term), frame.data(term) + frame[term].size());
            fill_with_integers(frame[term], draws);
            forward += dot(frame[term], seen);
        });
    }
    add_terms(*schedule, reader.input().edge, terms, gradient);
    schedule->compute({}, {gradient},
                      [&](Frame& frame) { backward = dot(frame[gradient], x_values); });
    run_once(std::move(schedule), {ranks, ranks, ranks, ranks, ranks}, graph, *backend);
    return {ranks.sum(forward), ranks.sum(backward)};
}

}  // namespace ganglion::testing
