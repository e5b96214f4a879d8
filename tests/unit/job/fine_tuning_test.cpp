#include "job/fine_tuning.hpp"

#include <ganglion/job.hpp>

#include "base/text.hpp"
#include "tests/support/check.hpp"

namespace ganglion::testing {
namespace {

Job two_blocks(const std::vector<std::string>& settings) {
    return parse_job(R"(model.input = 4
        layer = [{ type = "embedding", name = "tokens", vocabulary = 9, size = 8 },
                 { type = "repeat", name = "block", times = 2, layers = [
                     { type = "attention", name = "attention", heads = 2, causal = true },
                     { type = "dense", name = "up", size = 8, activation = "relu" },
                     { type = "add", name = "sum", inputs = ["attention", "up"] }] },
                 { type = "dense", name = "logits", size = 9 }])",
                     "blocks.toml", settings);
}

std::string trained_layers(const std::vector<std::string>& settings) {
    std::vector<std::string> names;
    for (const GraphNode& layer : resolve(two_blocks(settings).model, 1).layers) {
        if (layer.learns) names.push_back(layer.name);
    }
    return join(names, " ");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(fine_tuning)

BOOST_AUTO_TEST_CASE(patterns_pick_layers_and_all_parts_of_attention) {
    BOOST_TEST(trained_layers({"train.freeze=['tokens', '*.attention', 'block1_*']"}) ==
               "block2_up logits");
    BOOST_TEST(trained_layers({"model.lora.layers='*_up'"}) ==
               "block1_up_lora_a block1_up_lora_b block2_up_lora_a block2_up_lora_b");
    BOOST_TEST(trained_layers({"model.lora.layers='block2.attention'", "train.freeze='*_a'"}) ==
               "block2_attention_qkv_lora_q_b block2_attention_qkv_lora_k_b "
               "block2_attention_qkv_lora_v_b block2_attention_lora_b");
    const std::string by_default = trained_layers({"model.lora.rank=2"});
    BOOST_TEST(by_default.starts_with("block1_attention_qkv_lora_q_a"));
    BOOST_TEST(by_default.ends_with("block2_up_lora_b"));
}

BOOST_AUTO_TEST_CASE(an_adapter_takes_the_readers_and_the_activation_of_its_layer) {
    const Graph graph = resolve(two_blocks({"model.lora.rank=2"}).model, 1);
    const Graph plain = resolve(two_blocks({}).model, 1);
    const GraphNode& sum = graph.layers[graph.find("block1_sum")];
    BOOST_TEST(sum.inputs[0].name + " " + sum.inputs[1].name ==
               "block1_attention_lora block1_up_lora");
    BOOST_CHECK(graph.layers[graph.find("block1_up")].activation == Activation::identity);
    BOOST_CHECK(graph.layers[graph.find("block1_up_lora")].activation == Activation::relu);
    for (const GraphNode& layer : plain.layers)
        BOOST_TEST(graph.layers[graph.find(layer.name)].random_key() == layer.random_key());
}

BOOST_AUTO_TEST_CASE(a_rewritten_model_resolves_to_itself) {
    for (const char* layers : {"[]", "['*']", "['*.attention']"}) {
        Job job = two_blocks({std::string("model.lora.layers=") + layers, "model.lora.dropout=0.1",
                              "train.freeze=tokens"});
        job.model = resolve(job.model, 1).model;
        const std::string text = to_toml(job);
        job.model = resolve(parse_job(text, "stored.toml").model, 1).model;
        BOOST_TEST(to_toml(job) == text);
        BOOST_TEST(fails_with([&] { parse_job(text, "stored.toml", {"model.lora.alpha=3"}); },
                              "another rank or alpha"));
    }
}

BOOST_AUTO_TEST_CASE(settings_that_would_do_nothing_are_refused) {
    BOOST_TEST(fails_with([] { two_blocks({"train.freeze=['tokens', 'blok*']"}); },
                          "train.freeze has 'blok*', which matches no layer"));
    BOOST_TEST(fails_with([] { two_blocks({"train.freeze='*_sum'"}); }, "that has parameters"));
    BOOST_TEST(
        fails_with([] { two_blocks({"model.lora.layers=q_proj"}); }, "block1_attention_qkv"));
    BOOST_TEST(fails_with([] { two_blocks({"model.lora.rank=0"}); },
                          "model.lora.rank must be at least 1"));
    BOOST_TEST(fails_with([] { two_blocks({"model.lora.r=4"}); }, "unknown key 'model.lora.r'"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
