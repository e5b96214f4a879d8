#include <omp.h>

#include "tests/support/float_modes.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

/// What several calls give, and whether the thread had a spoilt mode after each.
struct ModeResults {
    std::vector<std::uint64_t> digests;
    std::vector<float> values;
    std::vector<bool> was_spoilt;
};

/// Large enough for both threads to work. Some inputs are subnormal.
ModeResults results_under(const Context& context, const std::vector<float>& inputs, bool spoil) {
    const auto spoil_all_threads = [&] {
#pragma omp parallel num_threads(2)
        if (spoil) spoil_float_mode();
    };
    ModeResults results;
    const auto note = [&] { results.was_spoilt.push_back(float_mode_is_spoilt()); };
    std::vector<float> targets(inputs.begin(), inputs.begin() + Index{64} * 2);
    spoil_all_threads();
    const Job job = parse_job(R"(
        layer = [{type = "dense", size = 300, activation = "gelu"}, {type = "dense", size = 2}]
        model = {input = 300}
        train = {loss = "mse", optimizer = "adam", lr = 0.001, schedule = "cosine", steps = 3}
        run = {threads = 2})",
                              "job.toml");
    const Dataset data = Dataset(64, inputs, targets).scaled({.scale = 0.3F});
    Network network(context, job.model, job.run);
    note();
    Trainer trainer(network, job.train);
    trainer.set_callbacks({[&](Index /*step*/, float /*loss*/) { spoil_all_threads(); }});
    results.digests = {data.digest(), trainer.fit(data, job.fit).digest};
    note();
    results.values = network.predict(inputs);
    note();
    results.digests.push_back(std::bit_cast<std::uint64_t>(trainer.evaluate(data).loss));
    Reduction<float, Sum> sum(ReductionTree(context.communicator(), 300));
    results.values.push_back(sum.forward(std::span(inputs).first(300))[0]);
    results.values.resize(results.values.size() + 300);
    data.read_inputs(0, {0, 300}, &results.values.back() - 299);
    note();
#pragma omp parallel num_threads(2)
    fesetmode(FE_DFL_MODE);
    return results;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(float_mode)

BOOST_AUTO_TEST_CASE(no_bit_depends_on_the_mode_of_any_thread_and_the_caller_keeps_its_own) {
    std::vector<float> inputs = Draws(1).reals(Index{64} * 300);
    for (std::size_t i = 0; i < inputs.size(); i += 7) inputs[i] *= 1e-39F;
    for (const int ranks : {1, 2}) {
        const auto run = [&](bool spoil) {
            return on_ranks(ranks, [&](const Context& context) {
                return results_under(context, inputs, spoil);
            })[0];
        };
        const ModeResults clean = run(false);
        const ModeResults spoilt = run(true);
        BOOST_TEST(spoilt.digests == clean.digests);
        BOOST_TEST(same_bits(spoilt.values, clean.values));
        BOOST_TEST(spoilt.was_spoilt == std::vector(4, true));
        BOOST_TEST(clean.was_spoilt == std::vector(4, false));
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
