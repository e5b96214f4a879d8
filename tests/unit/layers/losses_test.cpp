#include "layers/losses.hpp"

#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(losses)

BOOST_AUTO_TEST_CASE(each_loss_has_its_textbook_value_on_any_ranks) {
    // Dropout leaves its input as it is outside training, so these are the outputs.
    const std::vector<float> outputs{1, -2, 0.5F, 3};
    const Dataset data(1, outputs, {0, 0, 1, 0});
    const double exponentials = std::exp(1) + std::exp(-2) + std::exp(0.5) + std::exp(3);
    for (const auto& each : {std::pair{LossKind::cross_entropy, std::log(exponentials) - 0.5},
                             std::pair{LossKind::mse, (1 + 4 + 0.25 + 9) / 4},
                             std::pair{LossKind::l1_lmax, (1 + 2 + 0.5 + 3) / 4 + 3}}) {
        for (const int ranks : {1, 2, 3, 5}) {
            const auto losses = on_ranks(ranks, [&](const Context& context) {
                Network network(context, Model(4).add(Dropout{}));
                return Trainer(network, {.loss = each.first}).evaluate(data).loss;
            });
            for (const double loss : losses) BOOST_TEST(std::abs(loss - each.second) < 1e-6);
        }
    }
}

BOOST_AUTO_TEST_CASE(a_tie_for_the_class_goes_to_the_lowest_output) {
    const auto classes = on_ranks(3, [](const Context& context) {
        ReductionTree tree(context.communicator(), 1);
        const std::vector<float> output{context.rank() == 0 ? 1.0F : 2.0F};
        return predicted_classes({tree, 1, output, {}}).at(0);
    });
    BOOST_TEST(classes == (std::vector<Index>{1, 1, 1}));
}

BOOST_AUTO_TEST_CASE(a_loss_of_one_s_own_trains_a_model_in_bfloat16) {
    struct OwnMeanSquare : Loss {
        void evaluate(const LossBatch& batch, std::span<float> losses,
                      std::span<float> gradient) override {
            std::fill(losses.begin(), losses.end(), 1.0F);
            for (std::size_t i = 0; i < gradient.size(); ++i)
                gradient[i] = (batch.outputs[i] - batch.targets[i]) * (2.0F / 4);
        }
    };
    const Dataset data(2, {1, -2, 0.3F, 3, 0.7F, 5}, {0, 0.1F, 1, 0, 3, 2, 1, 0.2F});
    Model model = Model(3).add(Dense{.size = 4, .grain = 1});
    model.precision = Precision::bfloat16;
    const auto digest_on = [&](int ranks, bool is_own) {
        return on_ranks(ranks, [&](const Context& context) {
            Network network(context, model);
            Trainer(network, {.loss = LossKind::mse, .lr = 0.1F},
                    is_own ? std::make_unique<OwnMeanSquare>() : nullptr)
                .step(data);
            return network.digest();
        })[0];
    };
    for (const int ranks : {1, 3}) BOOST_TEST(digest_on(ranks, true) == digest_on(1, false));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
