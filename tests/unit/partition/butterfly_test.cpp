#include "partition/butterfly.hpp"

#include <bit>

#include "partition/placement.hpp"
#include "tests/support/check.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(butterflies)

BOOST_AUTO_TEST_CASE(any_count_takes_few_rounds_with_few_partners) {
    for (const int members : {2, 3, 8, 13, 31, 33, 100, 257, 1000, 1024}) {
        const Butterfly butterfly(split_evenly(members, members));
        const Index items = 5000;
        Index covered = 0;
        for (int member = 0; member < members; ++member) {
            const auto rounds = butterfly.rounds(member, items);
            BOOST_REQUIRE(rounds.size() <= std::bit_width<unsigned>(members - 1) + 1);
            Index sent = 0;
            for (const Butterfly::Round& round : rounds) {
                BOOST_REQUIRE(round.sends.size() <= 4);
                for (const Butterfly::Hop& hop : round.sends) sent += hop.items.size();
            }
            BOOST_REQUIRE(sent <= 2 * items);
            covered += butterfly.slice(member, items).size();
        }
        BOOST_CHECK_EQUAL(covered, items);
    }
}

BOOST_AUTO_TEST_CASE(the_largest_messages_go_to_the_nearest_member) {
    const auto rounds = Butterfly(split_evenly(16, 16)).rounds(5, 1600);
    for (std::size_t round = 0; round < 4; ++round) {
        BOOST_REQUIRE(rounds[round].sends.size() == 1);
        BOOST_TEST(rounds[round].sends[0].member == (5 ^ (1 << round)));
        BOOST_TEST(rounds[round].sends[0].items.size() == 800 >> round);
    }
}

BOOST_AUTO_TEST_CASE(an_edge_has_one_from_eight_ranks_on) {
    const auto members = [](int ranks) {
        const Model model = Model(4).add(Dense{.size = 9}).add(Dense{.size = 4096, .grain = 4});
        return place(resolve(model, ranks), ranks).layers[1].input().edge.butterfly.members();
    };
    for (const auto& [ranks, expected] : {std::pair{4, 0}, {8, 8}, {11, 11}, {1025, 1024}})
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
    const Placement placement = place(resolve(model, 7), 7);
    const Terms& terms = placement.layers[1].input().terms;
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
