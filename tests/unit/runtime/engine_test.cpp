#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

Model padded_model() {
    return Model({1, 4, 4})
        .add(Conv{.filters = 3, .kernel = 3, .padding = 1, .activation = Activation::gelu_tanh})
        .add(Conv{.filters = 2, .kernel = 3, .padding = 1})
        .add(Dense{.name = "out", .size = 2});
}

Dataset five_samples() { return {5, Draws(1).reals(Index{5} * 16), {0, 1, 1, 0, 1}}; }

/// The digest after four steps of Adam, with `between` called after each.
template <class Between>
std::uint64_t digest_with(const Context& context, Between between) {
    Network network(context, padded_model(), {.threads = 1});
    Trainer trainer(network, {.optimizer = Optimizer::adam, .lr = 0.1F, .batch = 3});
    while (trainer.steps() < 4) {
        trainer.step(five_samples());
        between(network);
    }
    return network.digest();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(engine)

BOOST_AUTO_TEST_CASE(a_second_trainer_leaves_the_first_ones_state) {
    const Context context(one_rank_transport());
    const auto train_nothing = [](Network& network) {
        for (const Optimizer optimizer : {Optimizer::sgd, Optimizer::adam})
            Trainer(network, {.optimizer = optimizer, .lr = 0}).step(five_samples());
    };
    BOOST_TEST(digest_with(context, train_nothing) == digest_with(context, [](Network&) {}));
}

BOOST_AUTO_TEST_CASE(predicting_between_steps_changes_no_bit) {
    for (const int ranks : {1, 3}) {
        const auto digests = on_ranks(ranks, [](const Context& context) {
            const auto predict = [](Network& network) {
                network.predict(Draws(2).reals(Index{7} * 16));
            };
            return std::pair{digest_with(context, predict), digest_with(context, [](Network&) {})};
        });
        BOOST_TEST(digests[0].first == digests[0].second);
    }
}

BOOST_AUTO_TEST_CASE(every_layers_activations_can_be_read_after_a_step) {
    const Context context(one_rank_transport());
    Network network(context, padded_model());
    const Neuron neuron = network.layers()[0].neuron(1);
    BOOST_TEST(neuron.activations().empty());
    network.predict(Draws(1).reals(Index{5} * 16));
    const std::vector<float> predicted = neuron.activations();
    BOOST_TEST(predicted.size() == 5 * 16);
    Trainer(network, {.batch = 5, .shuffle = false}).step(five_samples());
    BOOST_TEST(same_bits(neuron.activations(), predicted));
}

BOOST_AUTO_TEST_CASE(a_loss_that_is_not_finite_changes_no_weight) {
    const Context context(one_rank_transport());
    Network network(context, padded_model());
    const std::uint64_t before = network.digest();
    Trainer trainer(network, {.loss = LossKind::mse});
    const Dataset huge(1, std::vector<float>(16), {1e30F, 0});
    BOOST_TEST(fails_with<RunError>([&] { trainer.step(huge); }, "infinite"));
    BOOST_TEST(network.digest() == before);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
