#include "tests/support/layer_checks.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

/// gain * x + shift * x^2, for each value of a neuron.
struct Bend : NeuronLayer {
    NeuronLayout layout(Shape input) const override {
        return {input, {{"gain", 1, 1, 0.5F}, {"shift", 1, 0, 0.5F}}};
    }
    void forward(const NeuronValues& values, std::span<float> outputs) const override {
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const float x = values.inputs[i];
            outputs[i] = values.parameters[0][0] * x + values.parameters[1][0] * x * x;
        }
    }
    void backward(const NeuronValues& values, std::span<const float> output_gradient,
                  const NeuronGradients& gradients) const override {
        for (std::size_t i = 0; i < output_gradient.size(); ++i) {
            const float x = values.inputs[i];
            gradients.inputs[i] +=
                output_gradient[i] * (values.parameters[0][0] + 2 * values.parameters[1][0] * x);
            gradients.parameters[0][0] += output_gradient[i] * x;
            gradients.parameters[1][0] += output_gradient[i] * x * x;
        }
    }
};

/// Each neuron gives the mean square distance from all inputs to a centre of its own.
struct Distance : NeuronLayer {
    Index size = 0;
    bool sees_all = true;

    std::vector<LayerKey> keys() override {
        return {{"size", &size, true}, {"sees_all", &sees_all}};
    }
    NeuronLayout layout(Shape input) const override {
        if (size == 4) throw InputError("4 is unlucky");
        return {size, {{"centre", input.size(), 0, 1}}, sees_all};
    }
    void forward(const NeuronValues& values, std::span<float> outputs) const override {
        outputs[0] = 0;
        for (std::size_t i = 0; i < values.inputs.size(); ++i) {
            const float gap = values.inputs[i] - values.parameters[0][i];
            outputs[0] += gap * gap / static_cast<float>(values.inputs.size());
        }
    }
    void backward(const NeuronValues& values, std::span<const float> output_gradient,
                  const NeuronGradients& gradients) const override {
        for (std::size_t i = 0; i < values.inputs.size(); ++i) {
            const float slope = 2 * (values.inputs[i] - values.parameters[0][i]) *
                                output_gradient[0] / static_cast<float>(values.inputs.size());
            gradients.inputs[i] += slope;
            gradients.parameters[0][i] -= slope;
        }
    }
};

struct Registered {
    Registered() {
        register_layer<Bend>("bend");
        register_layer<Distance>("distance");
    }
};

Job job_with(const std::string& keys) {
    return parse_job("model.input = 6\n[[layer]]\ntype = 'distance'\n" + keys, "own.toml");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(neuron_layer, Registered)

BOOST_AUTO_TEST_CASE(a_programs_own_types_keep_the_promises) {
    check_on_images("{ type = 'bend', activation = 'tanh' }");
    check_on_vectors("{ type = 'bend' }, { type = 'distance', size = 37 }");
    check_on_images("{ type = 'distance', size = 16 }");
}

BOOST_AUTO_TEST_CASE(they_keep_their_places_and_keys_through_a_job_file) {
    Distance distance;
    distance.size = 9;
    Job job;
    job.model = Model(3).add("a", Bend()).add(Dense{"b", 5}).add("c", distance).add("d", Bend());
    const Context context(one_rank_transport());
    const Network network(context, parse_job(to_toml(job), "own.toml").model);
    std::string seen;
    for (const Layer& layer : network.layers())
        seen += layer.name() + std::string(layer.type()) + std::to_string(layer.size()) + " ";
    BOOST_TEST(seen == "abend3 bdense5 cdistance9 dbend9 ");
    BOOST_TEST(network.model().layers.size() == 4);
    const Neuron neuron = network.layer("c").neuron(8);
    BOOST_TEST((neuron.inputs().size() == 5 && neuron.weights().size() == 5));
    BOOST_TEST(fails_with([&] { neuron.bias(); }, "has no bias"));
}

BOOST_AUTO_TEST_CASE(mistakes_are_named) {
    BOOST_TEST(fails_with([] { job_with(""); }, "layer.layer1.size is missing"));
    BOOST_TEST(fails_with([] { job_with("size = 4"); }, "own.toml:3"));
    BOOST_TEST(fails_with([] { job_with("size = 4"); }, "4 is unlucky"));
    BOOST_TEST(fails_with([] { job_with("size = 5\nsees_all = false"); }, "as many neurons"));
    struct Unknown : Bend {};
    BOOST_TEST(fails_with([] { register_layer<Unknown>("dense"); }, "'dense' is taken"));
    BOOST_TEST(fails_with([] { register_layer<Bend>("other"); }, "registered as 'bend'"));
    BOOST_TEST(fails_with([] { to_toml({Model(3).add("x", Unknown())}); }, "not registered"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
