#include "partition/stages.hpp"

#include "job/validate.hpp"
#include "partition/microbatches.hpp"
#include "tests/support/check.hpp"

namespace ganglion::testing {
namespace {

Graph chain_of(const std::vector<Index>& sizes) {
    Model model(sizes[0]);
    for (const Index size : sizes) model.add(Dense{.size = size});
    return resolve(model, 1);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(stages)

BOOST_AUTO_TEST_CASE(equal_layers_are_shared_equally) {
    const Graph graph = chain_of(std::vector<Index>(12, 500));
    BOOST_TEST(cut_into_stages(graph, 1).starts == (std::vector<Index>{0, 12}));
    BOOST_TEST(cut_into_stages(graph, 4).starts == (std::vector<Index>{0, 3, 6, 9, 12}));
    for (int stages = 1; stages <= 12; ++stages) {
        const Split split = cut_into_stages(graph, stages);
        BOOST_TEST(split.busy_ranks() == stages);
        BOOST_TEST(split.heaviest() == divide_up(12, stages));
    }
}

BOOST_AUTO_TEST_CASE(a_dear_layer_shares_its_stage_only_to_keep_wide_outputs_within_it) {
    const Graph graph = chain_of({10, 10, 10, 3000, 3000, 10, 10});
    BOOST_TEST(cut_into_stages(graph, 3).starts == (std::vector<Index>{0, 3, 6, 7}));
    BOOST_TEST(cut_into_stages(graph, 7).busy_ranks() == 7);
}

BOOST_AUTO_TEST_CASE(of_cuts_that_are_as_even_the_narrowest_is_taken) {
    const Graph graph = chain_of({2000, 2000, 8, 2, 8, 2000, 1340, 1000});
    BOOST_TEST(cut_into_stages(graph, 2).starts[1] == 4);
}

BOOST_AUTO_TEST_CASE(segments_are_about_as_many_as_they_are_long) {
    const Graph graph = chain_of(std::vector<Index>(100, 50));
    const std::vector<Range> segments = cut_into_segments(graph, {0, 100}, 1);
    BOOST_TEST(segments.front().begin == 0);
    BOOST_TEST(segments.back().end == 100);
    BOOST_TEST(std::ssize(segments) + segments.front().size() <= 21);
    BOOST_TEST(cut_into_segments(graph, {0, 100}, 16).size() < segments.size());
}

BOOST_AUTO_TEST_CASE(a_microbatch_is_a_subtree_of_the_samples) {
    const Graph graph = chain_of({4});
    BOOST_TEST(microbatch_size(graph, 0, 1, 100, 3) == 100);
    BOOST_TEST(microbatch_size(graph, 100, 1, 100, 3) == 100);
    BOOST_TEST(microbatch_size(graph, 99, 1, 100, 3) == 96);
    BOOST_TEST(microbatch_size(graph, 23, 1, 100, 3) == 12);
    BOOST_TEST(microbatch_size(graph, 0, 2, 100, 3) == 12);
    BOOST_TEST(microbatch_size(graph, 0, 50, 100, 3) == 3);
}

BOOST_AUTO_TEST_CASE(a_layout_that_cannot_be_names_one_that_can) {
    const auto refuses = [](const Graph& graph, Index microbatch, Index batch, const char* text) {
        return fails_with(
            [&] {
                check_microbatch(graph, {.microbatch = microbatch},
                                 {.batch = batch, .sample_grain = 8});
            },
            text);
    };
    BOOST_TEST(refuses(chain_of({4}), 4, 64, "Use 8, or else train.sample_grain = 4"));
    BOOST_TEST(refuses(chain_of({4, 4}), 8, 1 << 24, "Use 32"));
    BOOST_TEST(refuses(resolve(Model(4).add(BatchNorm{.name = "norm"}), 1), 16, 64,
                       "layer norm is a batch_norm"));
    BOOST_TEST(fails_with([] { group_size({.replicas = 2, .stages = 4}, 6); },
                          "run.replicas = 2 and run.stages = 3"));
    BOOST_TEST(
        fails_with([] { group_size({.stages = 8}, 8, 5); }, "run.replicas = 1 and run.stages = 4"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
