#include "predict/logprobs.hpp"

#include <fmt/format.h>

#include "predict/generate.hpp"
#include "tests/support/check.hpp"
#include "tests/support/draws.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

/// Its examples reach past one block of 64 keys, and so does the window of its second attention.
Job chat_model(const std::string& precision, const std::string& backend) {
    return parse_job(fmt::format(R"(model = {{ input = 160, precision = "{}", end_tokens = [0] }}
        run = {{ backend = "{}", threads = 1 }}
        train = {{ lr = 0, sample_grain = 1 }}
        layer = [{{ type = "embedding", name = "tokens", vocabulary = 23, size = 8 }}, {{ type = "position_embedding" }},
            {{ type = "attention", heads = 2, causal = true, rotary_base = 50, qk_norm = 1e-6, init_std = 0.5 }},
            {{ type = "attention", heads = 2, kv_heads = 1, causal = true, window = 30, init_std = 0.5 }},
            {{ type = "rms_norm" }}, {{ type = "dense", size = 23, grain = 4 }}])",
                                 precision, backend),
                     "chat.toml");
}

std::vector<Prompt> some_prompts() {
    Draws draws(1);
    std::vector<Prompt> prompts;
    for (const Index length : {3, 101, 1, 62, 17}) {
        prompts.emplace_back();
        while (std::ssize(prompts.back().tokens) < length)
            prompts.back().tokens.push_back(draws.between(1, 22));
    }
    return prompts;
}

/// The log probabilities of the samples' new tokens, one after another.
struct Findings {
    std::vector<float> drawn;
    std::vector<float> alone;      ///< drawn one sequence at a time
    std::vector<float> predicted;  ///< with each example in a padded row
    std::vector<float> of_last;    ///< of only the last token of a few
    std::vector<float> padded;     ///< minus the loss of a step that weighs only that token
    std::vector<float> packed;
};

Findings findings(const Context& context, const Job& job) {
    Network network(context, job.model, job.run);
    Generator generator(network.engine(), {job, {}, {}}, {});
    Findings found;
    std::vector<Example> examples;
    const std::vector<Generated> samples =
        generator.run(some_prompts(), {.count = 7, .samples = 2, .logprobs = true, .batch = 6});
    for (const Generated& each : samples) {
        found.drawn.insert(found.drawn.end(), each.logprobs.begin(), each.logprobs.end());
        examples.push_back({each.prompt_tokens});
        examples.back().tokens.insert(examples.back().tokens.end(), each.tokens.begin(),
                                      each.tokens.end());
        examples.back().weights.assign(examples.back().tokens.size(), 0);
    }
    for (const Prompt& prompt : some_prompts()) {
        for (const Generated& each :
             generator.run({prompt}, {.count = 7, .samples = 2, .logprobs = true, .batch = 1}))
            found.alone.insert(found.alone.end(), each.logprobs.begin(), each.logprobs.end());
    }
    const std::vector<std::vector<float>> all = logprobs(network, Dataset(examples));
    for (std::size_t i = 0; i < all.size(); ++i)
        found.predicted.insert(found.predicted.end(), all[i].end() - std::ssize(samples[i].tokens),
                               all[i].end());
    Trainer trainer(network, job.train);
    for (const std::size_t i : {0, 3, 7}) {
        found.of_last.push_back(all[i].back());
        examples[i].weights.back() = 1;
        found.padded.push_back(
            -trainer.step_on(Dataset(examples).subset({static_cast<Index>(i), 8})));
        found.packed.push_back(-trainer.step_on(Dataset(examples).packed(job.model)));
        examples[i].weights.back() = 0;
    }
    return found;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(log_probabilities)

BOOST_AUTO_TEST_CASE(generating_predicting_and_training_give_the_same_bits) {
    for (const char* precision : {"float32", "bfloat16"}) {
        std::vector<float> expected;
        for (const auto& [ranks, backend] :
             {std::pair{1, "reference"}, {1, "openmp"}, {3, "openmp"}}) {
            BOOST_TEST_CONTEXT(precision << " on " << ranks << " ranks of " << backend) {
                const Job job = chat_model(precision, backend);
                const Findings found = on_ranks(ranks, [&](const Context& context) {
                                           return findings(context, job);
                                       }).back();
                if (expected.empty()) expected = found.drawn;
                BOOST_TEST(expected.size() > 40);
                BOOST_TEST(same_bits(found.drawn, expected));
                BOOST_TEST(same_bits(found.alone, expected));
                BOOST_TEST(same_bits(found.predicted, expected));
                BOOST_TEST(same_bits(found.padded, found.of_last));
                BOOST_TEST(same_bits(found.packed, found.of_last));
            }
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
