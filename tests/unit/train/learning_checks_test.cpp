#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

/// Trains for two steps in a fit, and then in a loop of the program's own.
void expect_training(const Model& model, const Dataset& data, Index batch,
                     const std::string& refusal) {
    Context context(one_rank_transport());
    context.quiet = true;
    for (const bool in_a_fit : {true, false}) {
        Network network(context, model);
        Trainer trainer(network, {.batch = batch});
        const auto train = [&] {
            if (in_a_fit) trainer.fit(data, {.steps = 2});
            while (trainer.steps() < 2) trainer.step(data);
        };
        if (refusal.empty()) train();
        BOOST_TEST((refusal.empty() || fails_with(train, refusal)), refusal);
        BOOST_TEST(trainer.steps() == (refusal.empty() ? 2 : 0));
    }
}

Model tokens_through(const auto& layer) {
    return Model(3).add(Embedding{.vocabulary = 5, .size = 4}).add(layer).add(Dense{.size = 5});
}

Model vectors_through(const auto& layer, Index width = 4) {
    return Model(1).add(Dense{.size = width}).add(layer).add(Dense{.size = 2});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(learning_checks)

BOOST_AUTO_TEST_CASE(a_model_may_not_see_the_tokens_that_it_predicts) {
    const std::vector<float> tokens{0, 1, 2, 4, 2, 3};
    const Dataset next(2, tokens, {1, 2, 3, 2, 3, 0});
    const Dataset tags(2, tokens, {1, 0, 0, 1, 1, 0});
    const Attention open{.heads = 1, .causal = false};
    expect_training(tokens_through(open), next, 2, "causal must be true");
    expect_training(tokens_through(BatchNorm{}), next, 2, "sees the next tokens");
    expect_training(tokens_through(Attention{.heads = 1, .causal = true}), next, 2, "");
    expect_training(tokens_through(BatchNorm{.statistics = Statistics::stored}), next, 2, "");
    expect_training(tokens_through(open), tags, 2, "");
}

BOOST_AUTO_TEST_CASE(a_norm_needs_more_than_one_value) {
    const Dataset data(3, {1, 2, 4}, {0, 1, 0});
    expect_training(vectors_through(BatchNorm{}), data, 1, "a batch has only one value");
    expect_training(vectors_through(BatchNorm{}), data.subset({0}), 8,
                    "a batch has only one value");
    expect_training(vectors_through(GroupNorm{.groups = 4}), data, 2, "each value alone");
    expect_training(vectors_through(LayerNorm{}, 1), data, 2, "each value alone");
    expect_training(vectors_through(BatchNorm{}), data, 2, "");
    expect_training(vectors_through(BatchNorm{.options = {.frozen = true}}), data, 1, "");
}

BOOST_AUTO_TEST_CASE(a_cosine_schedule_that_has_fallen_to_zero_takes_no_more_steps) {
    Context context(one_rank_transport());
    context.quiet = true;
    const Dataset data(3, {1, 2, 4}, {0, 1, 0});
    for (const float floor : {0.0F, 0.01F}) {
        Network network(context, Model(1).add(Dense{.size = 2}));
        Trainer trainer(network, {.lr = 0.1F, .schedule = Schedule::cosine, .min_lr = floor});
        trainer.fit(data, {.steps = 2});
        const auto fit_on = [&] { trainer.fit(data, {.steps = 4}); };
        if (floor > 0) fit_on();
        BOOST_TEST((floor > 0 || fails_with(fit_on, "ends at step 2, so steps 3 to 4")));
        BOOST_TEST((floor > 0 || fails_with([&] { trainer.step(data); }, "train.init")));
        BOOST_TEST(trainer.steps() == (floor > 0 ? 4 : 2));
    }
}

BOOST_AUTO_TEST_CASE(a_longer_run_goes_on_down_a_step_schedule) {
    Context context(one_rank_transport());
    context.quiet = true;
    const auto digest_after = [&](const std::vector<Index>& lengths) {
        Network network(context, Model(1).add(Dense{.size = 2}));
        Trainer trainer(network, {.lr = 0.1F, .schedule = Schedule::step, .step_size = 2});
        for (const Index steps : lengths)
            trainer.fit(Dataset(3, {1, 2, 4}, {0, 1, 0}), {.steps = steps});
        return network.digest();
    };
    BOOST_TEST(digest_after({3, 7}) == digest_after({7}));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
