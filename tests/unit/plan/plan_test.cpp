#include "plan/advice.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

Job wide_job(const std::vector<std::string>& settings = {}) {
    return parse_job(
        "model.input = 100\ndata.synthetic = 8\nrun.threads = 1\n"
        "layer = [{ type = 'dense', size = 256 }, { type = 'dense', size = 256 }]",
        "wide.toml", settings);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(plan)

BOOST_AUTO_TEST_CASE(it_counts_each_product_once) {
    // The first layer has no input gradient.
    const double expected = 8 * (2 * 100 * 256 + 3 * 256 * 256);
    for (const Index ranks : {1, 3, 8}) {
        double multiply_adds = 0;
        for (const RankPlan& rank : plan_launch(wide_job(), ranks).each_rank)
            multiply_adds += rank.multiply_adds;
        BOOST_TEST(multiply_adds == expected);
    }
    BOOST_TEST(plan_launch(wide_job(), 8).balance == 1);
    BOOST_TEST(plan_launch(wide_job(), 16).balance == 0.5);
}

BOOST_AUTO_TEST_CASE(its_bytes_are_those_of_bench_with_clipping_and_each_loss) {
    for (const std::string loss : {"cross_entropy", "mse", "l1_lmax"}) {
        const Job job = wide_job({"train.clip_norm=1", "train.loss=" + loss, "run.replicas=2"});
        const auto measured = on_ranks(
            6, [&](const Context& context) { return bench(context, job, 0).bytes_sent_per_step; });
        BOOST_TEST(measured[0] == plan_launch(job, 6).bytes_sent_per_step);
    }
}

BOOST_AUTO_TEST_CASE(memory_grows_by_the_optimisers_state) {
    const auto bytes = [](const std::string& optimizer) {
        return plan_launch(wide_job({"train.optimizer=" + optimizer, "run.backend=reference"}), 1)
            .peak_rank_bytes;
    };
    BOOST_TEST(bytes("adam") - bytes("sgd") == 2 * 4 * (101 * 256 + 257 * 256));
}

BOOST_AUTO_TEST_CASE(memory_includes_a_program_of_many_microbatches) {
    const auto bytes = [](const std::string& batch) {
        const Job job = wide_job({"data.synthetic=4096", "train.batch=" + batch,
                                  "train.sample_grain=1", "run.microbatch=1"});
        return plan_launch(job, 1).peak_rank_bytes;
    };
    BOOST_TEST(bytes("4096") - bytes("2048") > 2048 * 2 * 4000);
}

BOOST_AUTO_TEST_CASE(its_settings_give_idle_ranks_work) {
    const std::vector<std::string> settings = busy_settings(wide_job(), {16});
    BOOST_TEST(settings ==
               (std::vector<std::string>{"layer.layer1.grain=16", "layer.layer2.grain=16"}));
    BOOST_TEST(plan_launch(wide_job(settings), 16).balance == 1);
}

BOOST_AUTO_TEST_CASE(it_recommends_a_grid_only_where_that_gains) {
    const Job job = wide_job({"layer.layer1.size=4096", "layer.layer2.size=4096"});
    const Graph graph = resolve(job.model, 1);
    BOOST_TEST(grid_advice(graph, 256, job.run).value().find("run.dense_split") !=
               std::string::npos);
    BOOST_TEST(!grid_advice(graph, 1, job.run));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
