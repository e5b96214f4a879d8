#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

const Model model = Model(70)
                        .add(Dense{.size = 96, .activation = Activation::relu, .input_grain = 4})
                        .add(Dense{.size = 67, .activation = Activation::tanh, .input_grain = 2})
                        .add(Dense{.size = 5, .input_grain = 3});

std::uint64_t digest_on(int ranks, const RunOptions& run, const TrainOptions& train) {
    const Dataset data(5, Draws(1).reals(350), {0, 1, 2, 3, 4});
    return on_ranks(ranks, [&](const Context& context) {
        context.communicator().set_stall_timeout(600);
        Network network(context, model, run);
        return Trainer(network, train).fit(data, {.steps = 2}).digest;
    })[0];
}

}  // namespace

BOOST_AUTO_TEST_SUITE(dense_grids)

BOOST_AUTO_TEST_CASE(every_rank_count_gives_the_serial_bits_with_clipping) {
    const TrainOptions train{.lr = 0.1F, .clip_norm = 0.05F};
    const std::uint64_t serial = digest_on(1, {.backend = BackendKind::reference}, train);
    for (const int ranks : {2, 3, 4, 7, 12, 23, 64, 71}) {
        for (const DenseSplit split : {DenseSplit::grid, DenseSplit::automatic})
            BOOST_TEST(digest_on(ranks, {.threads = 1, .dense_split = split}, train) == serial);
    }
}

BOOST_AUTO_TEST_CASE(a_thousand_and_twenty_five_ranks_give_the_serial_bits) {
    const RunOptions run{.threads = 1, .dense_split = DenseSplit::grid};
    BOOST_TEST(digest_on(1025, run, {.lr = 0.1F}) == digest_on(1, run, {.lr = 0.1F}));
}

BOOST_AUTO_TEST_CASE(a_neurons_weights_are_fetched_from_its_row_of_the_grid) {
    const auto fetch = [](const Context& context) {
        Network network(context, model, {.threads = 1, .dense_split = DenseSplit::grid});
        return network.layer("layer2").neuron(41).fetch_weights();
    };
    const std::vector<float> serial = on_ranks(1, fetch)[0];
    BOOST_TEST(serial.size() == 96);
    for (const std::vector<float>& weights : on_ranks(6, fetch))
        BOOST_TEST(same_bits(weights, serial));

    const auto refusals = on_ranks(2, [](const Context& context) {
        Network network(context, model, {.threads = 1, .dense_split = DenseSplit::grid});
        const auto read = [&] { network.layer("layer2").neuron(0).weights(); };
        return std::optional(fails_with(read, "fetch_weights"));
    });
    BOOST_TEST(*refusals[0]);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
