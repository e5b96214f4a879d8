#include "tests/support/adjoint_check.hpp"
#include "tests/support/ranks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(exchanges)

BOOST_AUTO_TEST_CASE(the_all_gather_has_its_adjoint_even_in_tiny_pieces) {
    for (const Index limit : {5, 1 << 20}) {
        for (const Index size : {2, 13, 64, 100}) {
            const Model model = Model(4).add(Dense{.size = 23}).add(Dense{.size = size});
            const auto [forward, backward] = adjoint_products(world().communicator(), model, limit);
            BOOST_TEST((forward != 0 && forward == backward));
        }
    }
}

BOOST_AUTO_TEST_CASE(the_ghost_exchange_has_its_adjoint) {
    for (const Index blocks : {1, 2, 4, 9}) {
        for (const Index halo : {0, 1, 7, 30}) {
            const Dense ghost{
                .size = 19, .connectivity = Connectivity::ghost, .blocks = blocks, .halo = halo};
            const Model model = Model(4).add(Dense{.size = 23}).add(ghost);
            const auto [forward, backward] =
                adjoint_products(world().communicator(), model, 1 << 20);
            BOOST_TEST((forward != 0 && forward == backward));
        }
    }
}

BOOST_AUTO_TEST_CASE(the_reduction_tree_gives_the_serial_bits_on_any_cut) {
    const Communicator& ranks = world().communicator();
    for (int trial = 0; trial < 40; ++trial) {
        Draws draws(trial);
        const Index grain = draws.between(1, 5);
        const Index size = draws.between(1, 200);
        const std::vector<float> values = draws.reals(size);
        std::vector<Index> cuts{0, size};
        for (int rank = 1; rank < ranks.size(); ++rank)
            cuts.push_back(draws.between(0, size) / grain * grain);
        std::sort(cuts.begin(), cuts.end());
        ReductionTree tree(ranks, cuts[ranks.rank() + 1] - cuts[ranks.rank()], grain);
        const auto root = static_cast<int>(draws.between(all_ranks, ranks.size() - 1));
        const auto sum = tree.reduce<float>(
            1, [&](Index i, Index) { return values[i]; }, std::plus<>(), root);
        if (root == all_ranks || root == ranks.rank())
            BOOST_TEST(sum[0] == ordered_sum(size, grain, [&](float so_far, Index i) {
                           return so_far + values[i];
                       }));
    }
}

BOOST_AUTO_TEST_CASE(a_sum_over_replicas_is_the_tree_even_in_tiny_pieces) {
    for (const int most : {4, 8, 1000}) {
        const Communicator ranks = world().communicator().split(world().rank() / most);
        for (const Index count : {1, 3, 50}) BOOST_TEST(replicas_add_in_tree_order(ranks, count));
    }
}

BOOST_AUTO_TEST_CASE(chunks_change_no_bit_of_a_step) {
    const Context cut(world().communicator().native());
    cut.communicator().set_message_limit(40);
    const Model model = Model({2, 6, 5})
                            .add(Conv{.filters = 4, .kernel = 2})
                            .add(Conv{.filters = 9, .kernel = 2})
                            .add(Dense{.size = 64})
                            .add(Dense{.size = 37})
                            .add(Dense{.size = 3});
    const Dataset data(5, Draws(1).reals(300), {0, 1, 2, 1, 0});
    std::vector<std::uint64_t> digests;
    for (const Context* context : {&alone(), &cut}) {
        Network network(*context, model, {.conv_split = ConvSplit::filters});
        digests.push_back(Trainer(network, {.lr = 0.1F}).fit(data, {.steps = 2}).digest);
    }
    BOOST_TEST(digests[0] == digests[1]);
}

BOOST_AUTO_TEST_CASE(an_error_on_the_last_rank_reaches_all) {
    const auto fail_on_last = [] {
        world().communicator().agree([] {
            if (world().rank() == world().ranks() - 1) throw InputError("only here");
        });
    };
    BOOST_TEST(fails_with(fail_on_last, "only here"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
