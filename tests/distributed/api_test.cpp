#include "tests/support/ranks.hpp"

namespace ganglion::testing {
namespace {

Model small_model() {
    return Model(7)
        .add(Dense{.name = "fc1", .size = 21, .activation = Activation::relu})
        .add(Dense{.name = "fc2", .size = 13, .activation = Activation::tanh})
        .add(Dense{.size = 2});
}

/// The class is the sign of the first feature.
Dataset signs() {
    const std::vector<float> inputs = Draws(1).reals(Index{90} * 7);
    std::vector<float> classes;
    for (std::size_t i = 0; i < inputs.size(); i += 7) classes.push_back(inputs[i] > 0 ? 1 : 0);
    return {90, inputs, classes};
}

}  // namespace

BOOST_AUTO_TEST_SUITE(api)

BOOST_AUTO_TEST_CASE(a_network_learns_with_the_serial_bits) {
    std::vector<FitResult> results;
    for (const Context* context : {&alone(), &world()}) {
        Network network(*context, small_model());
        Trainer trainer(network, {.lr = 0.2F, .batch = 16});
        results.push_back(trainer.fit(signs(), {.epochs = 30}));
        BOOST_TEST(trainer.evaluate(signs()).accuracy.value_or(0) > 0.95);
    }
    BOOST_TEST(results[1].steps == 180);
    BOOST_TEST(results[0].digest == results[1].digest);
}

BOOST_AUTO_TEST_CASE(every_replica_has_the_serial_network) {
    const TrainOptions options{.lr = 0.2F, .batch = 16, .sample_grain = 4};
    Network serial(alone(), small_model());
    Network replicated(world(), small_model(), {.replicas = world().ranks()});
    for (Network* network : {&serial, &replicated})
        Trainer(*network, options).fit(signs(), {.epochs = 2});
    const Neuron neuron = replicated.layer("fc2").neuron(12);
    BOOST_TEST(neuron.owner() == world().rank());
    BOOST_TEST(same_bits(neuron.fetch_weights(), serial.layer("fc2").neuron(12).weights()));
    const std::vector<float> inputs = Draws(2).reals(7);
    BOOST_TEST(same_bits(replicated.predict(inputs), serial.predict(inputs)));
    BOOST_TEST(world().communicator().stall_timeout() == 0);
}

BOOST_AUTO_TEST_CASE(a_saved_trainer_continues_and_its_network_predicts) {
    const TrainOptions options{.optimizer = Optimizer::adam, .batch = 16};
    Network network(world(), small_model());
    Trainer trainer(network, options);
    trainer.fit(signs(), {.steps = 4});
    trainer.save(scratch("four.h5"));

    const std::vector<float> inputs = Draws(2).reals(Index{3} * 7);
    Network loaded = load_network(alone(), scratch("four.h5"));
    BOOST_TEST(same_bits(loaded.predict(inputs), network.predict(inputs)));

    Trainer second(loaded, options);
    second.load(scratch("four.h5"));
    BOOST_TEST(second.step(signs()) == trainer.step(signs()));
    BOOST_TEST(loaded.digest() == network.digest());
}

BOOST_AUTO_TEST_CASE(callbacks_read_the_gradients_that_a_step_applied) {
    std::vector<std::vector<float>> seen;
    for (const auto& [context, replicas] :
         {std::pair{&alone(), 1}, {&world(), 1}, {&world(), world().ranks()}}) {
        Network network(*context, small_model(),
                        {.replicas = replicas, .dense_split = DenseSplit::grid});
        const Layer layer = network.layer("fc2");
        Trainer trainer(network, {.lr = 0.5F, .batch = 16, .sample_grain = 4});
        BOOST_TEST(fails_with([&] { layer.gradient(); }, "keep_gradients"));
        trainer.keep_gradients();
        Values expected = layer.parameter();
        std::vector<float>& all = seen.emplace_back();
        const auto after_step = [&](Index step, float /*loss*/) {
            const Values gradient = layer.gradient();
            for (std::size_t i = 0; i < gradient.values.size(); ++i)
                expected.values[i] -= 0.5F * gradient.values[i];
            for (const Values& each :
                 {layer.activations(), layer.activation_gradients(), layer.gradient("bias")})
                all.insert(all.end(), each.values.begin(), each.values.end());
            if (step == 7) request_stop();
        };
        std::vector<Index> evaluated;
        trainer.set_callbacks(
            {after_step, [&](Index step, std::string_view data, const Score& score) {
                 if (data == "test" && score.samples == 90) evaluated.push_back(step);
             }});
        BOOST_TEST(trainer.fit(Data{signs(), signs()}, {.epochs = 3}).steps == 7);
        BOOST_TEST(evaluated == std::vector<Index>{6});
        BOOST_TEST(expected.shape == (std::vector<Index>{13, 21}));
        BOOST_TEST(same_bits(layer.parameter().values, expected.values));
        BOOST_TEST(same_bits(all, seen[0]));
    }
}

BOOST_AUTO_TEST_CASE(a_callback_that_throws_on_one_rank_ends_the_fit_on_all) {
    Network network(world(), small_model());
    Trainer trainer(network);
    trainer.set_callbacks({[](Index /*step*/, float /*loss*/) {
        if (world().rank() == world().ranks() - 1) throw RunError("enough");
    }});
    BOOST_TEST(fails_with<RunError>([&] { trainer.fit(signs()); }, "enough"));
}

BOOST_AUTO_TEST_CASE(a_neuron_is_a_view_of_its_owners_arrays) {
    Network network(world(), small_model());
    const std::vector<float> inputs = Draws(2).reals(7);
    network.predict(inputs);
    for (Index index = 0; index < 21; ++index) {
        const Neuron neuron = network.layer("fc1").neuron(index);
        const std::vector<float> weights = neuron.fetch_weights();
        BOOST_TEST(weights.size() == neuron.inputs().size());
        BOOST_TEST(world().communicator().sum(neuron.is_local() ? 1 : 0) == 1);
        if (!neuron.is_local()) {
            BOOST_TEST(fails_with([&] { neuron.weights(); }, "owns"));
            continue;
        }
        float sum = 0;
        for (std::size_t i = 0; i < 7; ++i) sum = std::fma(weights[i], inputs[i], sum);
        BOOST_TEST(neuron.activations().at(0) == std::max(sum + neuron.bias(), 0.0F));
    }
    BOOST_TEST(fails_with([&] { network.layer("fc1").neuron(21); }, "no neuron 21"));
}

BOOST_AUTO_TEST_CASE(a_ghost_layer_shows_its_ghosts_and_real_inputs) {
    const Network network(world(), small_model().ghost(3, 2));
    const Layer layer = network.layer("fc2");
    BOOST_TEST(layer.neuron(0).inputs() == (std::vector<Index>{0, 1, 2, 3, 4, 5, 6, 7, 8, 19, 20}));
    BOOST_TEST(layer.neuron(12).fetch_weights().size() == 11);
    BOOST_TEST(layer.weight_count() == 13 * 11);
    const bool has_ghosts = world().ranks() > 1 && !layer.local_neurons().empty();
    BOOST_TEST(layer.ghost_top().size() == (has_ghosts ? 2 : 0));
    if (world().ranks() >= 3 && world().rank() == 0) {
        BOOST_TEST(layer.ghost_top() == (std::vector<Index>{19, 20}));
        BOOST_TEST(layer.ghost_bottom() == (std::vector<Index>{7, 8}));
    }
}

BOOST_AUTO_TEST_CASE(the_callers_cartesian_communicator_loses_its_topology) {
    MPI_Comm ring = MPI_COMM_NULL;
    const int size = world().ranks();
    const int periodic = 1;
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, 0, &ring);
    int topology = MPI_CART;
    MPI_Topo_test(Context(ring).communicator().native(), &topology);
    MPI_Comm_free(&ring);
    BOOST_TEST(topology == MPI_UNDEFINED);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
