#include <fmt/format.h>

#include "backend/attention.hpp"
#include "tests/support/check.hpp"
#include "tests/support/layer_checks.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

Job language_model(Index positions, const std::string& blocks,
                   const std::vector<std::string>& settings = {}) {
    return parse_job(fmt::format("model.input = {}\n"
                                 "layer = [{{ type = 'embedding', name = 'tokens', vocabulary = "
                                 "13, size = 8, init_std = 0.5 }}, {},"
                                 "{{ type = 'dense', size = 13, tied = 'tokens' }}]\n"
                                 "data.synthetic = 7\nrun.threads = 1\n"
                                 "[train]\nlr = 0.05\nmomentum = 0.5\nbatch = 7\nsample_grain = 2",
                                 positions, blocks),
                     "sequences.toml", settings);
}

Job gpt(Index positions, Index blocks) {
    return parse_job(
        fmt::format(
            "model.input = {}\ndata.synthetic = 4\nlayer = ["
            "{{ type = 'embedding', name = 'tokens', vocabulary = 1000, size = 128 }}, {{ type = "
            "'position_embedding' }},"
            "{{ type = 'repeat', times = {}, layers = [{{ type = 'layer_norm' }},"
            "{{ type = 'attention', name = 'a', heads = 8, causal = true }}, {{ type = 'add', name "
            "= 'b', inputs = ['input', 'a'] }},"
            "{{ type = 'layer_norm' }}, {{ type = 'dense', size = 512, activation = 'gelu' }},"
            "{{ type = 'dense', name = 'c', size = 128 }}, {{ type = 'add', inputs = ['b', 'c'] "
            "}}] }},"
            "{{ type = 'layer_norm' }}, {{ type = 'dense', size = 1000, tied = 'tokens' }}]",
            positions, blocks),
        "gpt.toml");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(sequences)

BOOST_AUTO_TEST_CASE(attention_with_groups_rotation_and_dropout) {
    check_on_sequences(
        "{ type = 'attention', heads = 6, kv_heads = 2, causal = true, rotary_base = 10, dropout = "
        "0.2 }");
    check_on_sequences(
        "{ type = 'attention', heads = 5, head_size = 3, bias = false, init_std = 0.4 }");
}

BOOST_AUTO_TEST_CASE(attention_with_a_window_scaled_rotation_and_normalised_heads) {
    check_on_sequences(
        "{ type = 'attention', heads = 6, kv_heads = 3, head_size = 4, causal = true, window = 3, "
        "qk_norm = 0.01, output_bias = false, "
        "rotary_base = 10, rotary_scaling = { factor = 4, original_positions = 30 } }");
}

BOOST_AUTO_TEST_CASE(adapters_beside_frozen_layers) {
    check_layers(
        language_model(5,
                       "{ type = 'attention', heads = 4, kv_heads = 2, causal = true }, { type = "
                       "'dense', size = 12, activation = 'tanh' }, { type = 'dense', size = 8 }",
                       {"model.lora={ rank = 2, alpha = 3, dropout = 0.1 }", "train.clip_norm=1"}));
}

BOOST_AUTO_TEST_CASE(concat_in_groups) {
    check_on_sequences(
        "{ type = 'dense', name = 'other', size = 3 }, { type = 'concat', inputs = ['layer1', "
        "'other', 'layer1'], groups = 3 }");
}

BOOST_AUTO_TEST_CASE(layers_for_vectors_act_at_each_position) {
    check_on_sequences(
        "{ type = 'position_embedding', name = 'p', inputs = 'input', size = 12, vocabulary = 9 },"
        "{ type = 'add', inputs = ['layer1', 'p'] }, { type = 'rms_norm', name = 'n' },"
        "{ type = 'dense', name = 'gate', size = 20, activation = 'silu' }, { type = 'dense', name "
        "= 'up', inputs = 'n', size = 20 },"
        "{ type = 'multiply', inputs = ['gate', 'up'] }, { type = 'dropout', rate = 0.1 }, { type "
        "= 'dense', size = 12 },"
        "{ type = 'batch_norm' }");
}

BOOST_AUTO_TEST_CASE(tied_weights_ignored_targets_and_clipping) {
    check_layers(language_model(6, "{ type = 'position_embedding' }, { type = 'layer_norm' }",
                                {"train.ignore_class=3", "train.clip_norm=0.5",
                                 "train.weight_decay=0.1", "train.decay=matrices"}));
}

/// That is more than two blocks of queries, and a leaf of samples is two leaves of tokens.
BOOST_AUTO_TEST_CASE(a_long_sequence) {
    check_layers(language_model(
        133, "{ type = 'attention', heads = 2, kv_heads = 1, causal = true }", {"train.batch=5"}));
}

BOOST_AUTO_TEST_CASE(a_position_does_not_depend_on_later_ones_or_on_the_batch) {
    const auto predict = [](Index positions, const std::vector<float>& tokens) {
        const Job job = language_model(
            positions, "{ type = 'attention', heads = 2, causal = true, rotary_base = 100 }");
        return on_ranks(1, [&](const Context& context) {
            return Network(context, job.model, job.run).predict(tokens);
        })[0];
    };
    std::vector<float> tokens(300);
    for (std::size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<float>(i * i % 13);
    std::vector<float> all = predict(150, tokens);
    for (const Index length : {70, 1}) {
        all.resize(length * 13);
        BOOST_TEST(same_bits(predict(length, {tokens.begin(), tokens.begin() + length}), all));
    }
}

BOOST_AUTO_TEST_CASE(a_gpt_sends_what_megatron_does_and_its_memory_follows_the_length) {
    constexpr Index blocks = 2;
    constexpr Index all_reduce = Index{2} * 3 * 4 * 64 * 128 * sizeof(float);
    BOOST_TEST(10 * plan_launch(gpt(64, blocks), 4).bytes_sent_per_step <=
               11 * (4 * blocks + 2) * all_reduce);
    BOOST_TEST(plan_launch(gpt(4096, 1), 1).peak_rank_bytes <=
               8 * plan_launch(gpt(512, 1), 1).peak_rank_bytes);
}

BOOST_AUTO_TEST_CASE(twelve_heads_on_four_ranks_send_what_megatron_does_with_a_grain_of_three) {
    const auto bytes_of = [](const std::string& keys) {
        const auto planned = [](const std::string& layers) {
            const std::string text = fmt::format(
                "model.input = 8\ndata.synthetic = 2\nlayer = [{{ type = 'embedding', vocabulary = "
                "16, size = 96 }}, {}{{ type = 'dense', size = 100 }}]",
                layers);
            return plan_launch(parse_job(text, "pair.toml"), 4).bytes_sent_per_step;
        };
        return planned(fmt::format("{{ type = 'attention', heads = 12{} }}, ", keys)) - planned("");
    };
    constexpr Index two_all_reduces = Index{2} * 2 * 3 * 2 * 8 * 96 * sizeof(float);
    BOOST_TEST(bytes_of(", grain = 3") == two_all_reduces);
    BOOST_TEST(bytes_of("") == two_all_reduces * 5 / 4);
    check_on_sequences(
        "{ type = 'attention', heads = 6, head_size = 2, grain = 4, causal = true }");
}

BOOST_AUTO_TEST_CASE(the_exponential_of_the_softmax_is_accurate) {
    for (const float unit : Draws(1).reals(100000)) {
        const float x = -70 * std::abs(unit);
        BOOST_REQUIRE_LT(std::abs(softmax_exp(x) / std::exp(double{x}) - 1), 1.3e-7);
    }
    BOOST_TEST(softmax_exp(0) == 1);
    BOOST_TEST(softmax_exp(-INFINITY) == 0);
    BOOST_TEST(std::isnan(softmax_exp(NAN)));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
