#include "partition/hops.hpp"

#include "partition/placement.hpp"
#include "partition/tree.hpp"
#include "tests/support/check.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(hops)

BOOST_AUTO_TEST_CASE(recursive_halving_is_the_tree_over_the_ranks) {
    for (const auto& [ranks, items] : {std::pair{2, 1}, {8, 5}, {16, 77}, {1024, 1030}}) {
        const Butterfly butterfly{ranks, items};
        std::vector<std::vector<float>> values;
        std::vector<std::vector<Hop>> routes;
        for (int rank = 0; rank < ranks; ++rank) {
            values.push_back(Draws(rank).reals(Index{2} * items));
            routes.push_back(butterfly.hops(rank, 2, 7));
        }
        const auto terms = values;
        for (int round = 0; 1 << round < ranks; ++round) {
            const auto before = values;
            for (int rank = 0; rank < ranks; ++rank) {
                for (const Hop& hop : routes[rank]) {
                    if (hop.round != round) continue;
                    BOOST_REQUIRE(hop.receive.size() <= 7);
                    for (Index i = hop.receive.begin; i < hop.receive.end; ++i)
                        values[rank][i] += before[hop.peer][i];
                }
            }
        }
        Index covered = 0;
        for (int rank = 0; rank < ranks; ++rank) {
            const Range slice = butterfly.slice(rank);
            for (Index i = 2 * slice.begin; i < 2 * slice.end; ++i, ++covered)
                BOOST_REQUIRE_EQUAL(values[rank][i], ordered_sum(ranks, 1, [&](float, Index from) {
                                        return terms[from][i];
                                    }));
        }
        BOOST_CHECK_EQUAL(covered, 2 * items);
    }
}

BOOST_AUTO_TEST_CASE(a_butterfly_needs_equal_subtrees) {
    const auto members = [](int ranks) {
        const Model model = Model(4).add(Dense{.size = 9}).add(Dense{.size = 4096, .grain = 4});
        const LayerPlacement placed = place(resolve(model, ranks), ranks).layers[1];
        return placed.input.butterfly.ranks;
    };
    for (const auto& [ranks, expected] : {std::pair{4, 0}, {8, 8}, {12, 0}, {33, 32}, {1025, 1024}})
        BOOST_CHECK_EQUAL(members(ranks), expected);
}

BOOST_AUTO_TEST_CASE(each_replica_takes_one_subtree_of_the_samples) {
    for (int trial = 0; trial < 500; ++trial) {
        Draws draws(trial);
        const Index samples = draws.between(1, 300);
        const Index grain = draws.between(1, 9);
        const auto replicas = static_cast<int>(draws.between(1, 12));
        Index next = 0;
        for (int replica = 0; replica < replicas; ++replica) {
            const Range share = replica_share(samples, grain, replicas, replica);
            if (share.empty()) continue;
            BOOST_REQUIRE_EQUAL(share.begin, std::exchange(next, share.end));
            BOOST_REQUIRE_EQUAL(subtrees(leaves_of(share, grain), divide_up(samples, grain)).size(),
                                1);
        }
        BOOST_REQUIRE_EQUAL(next, samples);
    }
}

BOOST_AUTO_TEST_CASE(waves_bound_what_a_rank_receives_at_once) {
    const Model model = Model(4).add(Dense{.size = 32768}).add(Dense{.size = 8192});
    const Placement placement = place(resolve(model, 24), 24);
    const Terms& terms = placement.layers[1].input_gradient;
    const Layout& to = placement.layers[0].writes;
    const Index samples = 65536;  // 8 GiB in each term
    const Index waves = Waves(terms, to).count(samples, Index{1} << 24);
    Index all = 0;
    for (Index wave = 0; wave < waves; ++wave) {
        Index floats = 0;
        for (const Transfer& transfer : plan_transfers(terms, to, 0).receives)
            floats += wave_of(transfer.box, terms.order, waves, wave).size() * samples;
        BOOST_REQUIRE(floats < Index{1} << 25);
        all += floats;
    }
    BOOST_CHECK_EQUAL(all, size_of(to.boxes[0]) * samples * std::ssize(terms.terms));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
