#include <fmt/format.h>

#include "tests/support/check.hpp"
#include "tests/support/draws.hpp"
#include "tests/support/queued_run.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

std::string random_job(Draws& draws) {
    const auto one_of = [&](std::initializer_list<const char*> words) {
        return std::data(words)[draws.between(0, std::ssize(words) - 1)];
    };
    const auto activation = [&] {
        return one_of({"relu", "leaky_relu", "tanh", "gelu", "identity"});
    };
    std::string layers;
    for (Index count = draws.between(0, 2); count > 0; --count) {
        layers += fmt::format("{{ type = '{}', filters = {}, kernel = {}, ",
                              one_of({"conv", "conv", "conv_transpose"}), 2 * draws.between(1, 5),
                              draws.between(1, 2));
        layers += fmt::format("stride = {}, groups = {}, activation = '{}' }},",
                              draws.between(1, 2), draws.between(1, 2), activation());
    }
    for (Index count = draws.between(1, 2); count > 0; --count) {
        layers += fmt::format("{{ type = 'dense', size = {}, ", draws.between(1, 90));
        layers +=
            fmt::format("bias = {}, activation = '{}' }},", draws.between(0, 3) > 0, activation());
    }
    std::string text = fmt::format("layer = [{} {{ type = 'dense', size = 3 }}]\n", layers);
    text += fmt::format("model.input = [2, 4, {}]\n", draws.between(4, 6));
    text += fmt::format("model.precision = '{}'\n", one_of({"float32", "float32", "bfloat16"}));
    text += fmt::format("[train]\nlr = 0.01\nbatch = {}\n", draws.between(1, 20));
    return text + one_of({"", "momentum = 0.9", "optimizer = 'adamw'", "clip_norm = 0.1"});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(spot_checks)

BOOST_AUTO_TEST_CASE(a_hundred_healthy_jobs_raise_no_alarm) {
    Draws draws(32);
    for (int number = 0; number < 100; ++number) {
        const std::string text = number % 25 == 1 ? small_gpt : random_job(draws);
        const bool on_gpu = number % 10 == 0;
        const Job job = job_on(on_gpu             ? "cuda"
                               : number % 10 == 5 ? "reference"
                                                  : "openmp",
                               text.c_str(), {"run.threads=" + std::to_string(1 + number % 2)});
        BOOST_TEST_CONTEXT(text) {
            const std::vector<Index> last_clean =
                on_ranks(on_gpu ? 1 : 1 + number % 3, [&](const Context& context) {
                    QueuedRun run(context, job);
                    for (int step = 0; step < 2; ++step) {
                        run.trainer.state().spot_rounds.hasten();
                        run.trainer.step(run.data);
                    }
                    return run.trainer.state().spot_rounds.last_clean();
                });
            BOOST_TEST(last_clean[0] == 2);
        }
    }
}

BOOST_AUTO_TEST_CASE(the_digests_of_a_batch_show_which_sample_has_changed) {
    std::vector<SampleDigest> samples(1000);
    Draws draws(1);
    for (SampleDigest& each : samples)
        each = static_cast<SampleDigest>(draws.between(0, 1U << 31U));
    const Digest before = batch_digest(samples);
    BOOST_TEST(!changed_place(before, before, 1000));
    samples[617] ^= 12345U;
    BOOST_CHECK(changed_place(before, batch_digest(samples), 1000) == 617);
    samples[3] ^= 54321U;
    BOOST_TEST(!changed_place(before, batch_digest(samples), 1000));
    const Digest unswapped = batch_digest(samples);
    std::swap(samples[0], samples[1]);
    BOOST_TEST(batch_digest(samples) != unswapped);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
