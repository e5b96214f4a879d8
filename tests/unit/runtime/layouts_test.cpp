// Trains some models under random layouts. GANGLION_LAYOUTS sets how many each model gets.

#include <cstdlib>

#include "scores/scoring.hpp"
#include "tests/support/draws.hpp"
#include "tests/support/thread_ranks.hpp"
#include "train/trainer_state.hpp"

namespace ganglion::testing {
namespace {

constexpr const char* tied_gpt = R"(
layer = [
  { name = "tokens", type = "embedding", vocabulary = 29, size = 12 },
  { type = "position_embedding", vocabulary = 8 },
  { name = "block", type = "repeat", times = 2, layers = [
    { type = "rms_norm" },
    { name = "mix", type = "attention", heads = 3, causal = true, rotary_base = 100, dropout = 0.1 },
    { name = "middle", type = "add", inputs = ["input", "mix"] },
    { type = "dense", size = 24, activation = "gelu_tanh" },
    { type = "dense", size = 12 },
    { name = "dropped", type = "dropout", rate = 0.1 },
    { type = "add", inputs = ["middle", "dropped"] },
  ] },
  { type = "dense", size = 29, tied = "tokens" },
]
model.input = 5
train = { optimizer = "adamw", lr = 0.01, batch = 11, sample_grain = 1 }
)";

constexpr const char* long_skips = R"(
layer = [
  { name = "a", type = "conv", filters = 4, kernel = 3, padding = 1, activation = "relu", frozen = true },
  { name = "b", type = "conv", filters = 4, kernel = 3, padding = 1, activation = "tanh" },
  { type = "max_pool", kernel = 2 },
  { type = "group_norm", groups = 2 },
  { name = "c", type = "conv_transpose", filters = 4, kernel = 2, stride = 2 },
  { name = "d", type = "multiply", inputs = ["b", "c", "b"] },
  { type = "concat", inputs = ["a", "b", "d", "input"] },
  { name = "e", type = "conv", filters = 4, kernel = 3, padding = 1 },
  { type = "add", inputs = ["b", "e"] },
  { type = "dense", size = 5 },
]
model.input = [2, 6, 6]
train = { momentum = 0.9, lr = 0.02, batch = 13, sample_grain = 2 }
)";

constexpr const char* ghosts_and_grids = R"(
layer = [
  { type = "dense", size = 131, activation = "relu", input_grain = 4 },
  { type = "dense", size = 23, activation = "tanh", connectivity = "ghost", blocks = 5, halo = 2 },
  { type = "layer_norm" },
  { type = "dense", size = 70, activation = "relu", grain = 8, input_grain = 4 },
  { type = "dense", size = 3, input_grain = 16 },
]
model.input = 19
train = { optimizer = "adam", loss = "mse", batch = 20, sample_grain = 3 }
)";

constexpr const char* with_batch_norm = R"(
layer = [
  { type = "conv", filters = 3, kernel = 3 },
  { type = "batch_norm", activation = "relu" },
  { type = "conv", filters = 3, kernel = 2 },
  { type = "batch_norm", activation = "relu" },
  { type = "dense", size = 4 },
]
model.input = [2, 6, 5]
train = { momentum = 0.5, batch = 12, sample_grain = 2 }
)";

/// The digests of a trace and of a checkpoint after a short last batch, and the bits of a score.
std::vector<Digest> train_and_score(const Context& context, const Job& job) {
    const Dataset data = load_data(job).train;
    Network network(context, job.model, job.run);
    Trainer trainer(network, job.train);
    std::vector<Digest> digests;
    const auto note = [&](Contents contents) {
        std::erase_if(contents.entries, [](const Entry& entry) {
            return entry.path == "/job" || entry.path.starts_with("/run/");
        });
        for (const Digest digest : digests_of(context.communicator(), contents.entries))
            digests.push_back(digest);
    };
    trainer.find_gradients(data);
    note(trainer.state().trace());
    trainer.apply_gradients();
    while (trainer.steps() < 4) trainer.step(data);
    note(trainer.state().checkpoint());
    const double loss = trainer.state().objective.score(data, 1).value_or(Score{NAN}).loss;
    if (!std::isfinite(loss)) throw RunError("the loss is not finite");
    digests.push_back(std::bit_cast<Digest>(loss));
    return digests;
}

std::vector<Digest> digests_on(int ranks, const Job& job) {
    return on_ranks(ranks, [&](const Context& context) { return train_and_score(context, job); })
        .back();
}

void check_random_layouts(const std::string& text, bool takes_microbatches = true) {
    const char* setting = std::getenv("GANGLION_LAYOUTS");  // NOLINT(concurrency-mt-unsafe)
    const int count = setting != nullptr ? std::stoi(setting) : 24;
    Draws draws(text.size());
    for (const auto& [clips, precision] :
         {std::pair(false, Precision::float32), std::pair(true, Precision::float32),
          std::pair(true, Precision::bfloat16)}) {
        Job job = parse_job(text + "data.synthetic = 27\nrun.threads = 1", "layouts.toml");
        if (clips) job.train.clip_norm = 0.1F;
        job.model = resolve(job.model, 1).model;  // with short leaves, so that it can be split
        job.model.precision = precision;
        job.run.backend = BackendKind::reference;
        const std::vector<Digest> serial = digests_on(1, job);
        for (int turn = 0; turn < count / 2; ++turn) {
            job.run = {
                .backend = draws.between(0, 3) > 0 ? BackendKind::openmp : BackendKind::reference,
                .threads = 1,
                .conv_split = static_cast<ConvSplit>(draws.between(0, 2)),
                .replicas = draws.between(1, 3),
                .dense_split = static_cast<DenseSplit>(draws.between(0, 2)),
                .microbatch = takes_microbatches ? draws.between(0, 5) * job.train.sample_grain : 0,
                .stages = draws.between(1, 5),
                .recompute = draws.between(0, 1) > 0};
            const auto ranks =
                static_cast<int>(job.run.replicas * job.run.stages * draws.between(1, 3));
            BOOST_TEST_CONTEXT(ranks << " ranks and\n" << to_toml(job)) {
                BOOST_TEST(digests_on(ranks, job) == serial);
            }
        }
    }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(layouts)

BOOST_AUTO_TEST_CASE(a_gpt_with_tied_weights_has_one_digest) { check_random_layouts(tied_gpt); }
BOOST_AUTO_TEST_CASE(skips_over_several_stages_have_one_digest) {
    check_random_layouts(long_skips);
}
BOOST_AUTO_TEST_CASE(ghosts_and_grids_have_one_digest) { check_random_layouts(ghosts_and_grids); }
BOOST_AUTO_TEST_CASE(batch_norm_has_one_digest) { check_random_layouts(with_batch_norm, false); }

BOOST_AUTO_TEST_CASE(a_weight_of_several_pieces_is_shared_among_replicas) {
    Job job = parse_job(
        "layer = [{ type = 'dense', size = 2500 }, { type = 'dense', size = 2 }]\n"
        "model.input = 1001\ndata.synthetic = 5\nrun.threads = 1\n"
        "train = { optimizer = 'adam', batch = 3, sample_grain = 1, clip_norm = 0.1 }",
        "pieces.toml");
    const std::vector<Digest> serial = digests_on(1, job);
    for (const int replicas : {2, 3, 5}) {
        job.run.replicas = replicas;
        BOOST_TEST(digests_on(replicas, job) == serial);
    }
}

BOOST_AUTO_TEST_CASE(the_search_keeps_to_its_limit_and_agrees_with_the_plan) {
    Job job = parse_job(
        "layer = [{ type = 'repeat', times = 8, layers = [{ type = 'dense', size = 1024 }] }]\n"
        "model.input = 1024\ntrain = { optimizer = 'adam', batch = 4096 }",
        "search.toml");
    const std::vector<LayoutEstimate> free = best_layouts(job, 8);
    BOOST_TEST(free.size() == 5U);
    BOOST_TEST(std::is_sorted(free.begin(), free.end(),
                              [](const auto& a, const auto& b) { return a.seconds < b.seconds; }));
    const Index limit = free[0].rank_bytes * 2 / 3;
    const LayoutEstimate tight = best_layouts(job, 8, {.rank_bytes = limit})[0];
    BOOST_TEST(tight.seconds >= free[0].seconds);
    job.run = tight.run;
    BOOST_TEST(plan_launch(job, 8).peak_rank_bytes <= limit);
    BOOST_TEST(fails_with([&] { best_layouts(job, 8, {.rank_bytes = 1 << 20}); },
                          "the least that one needs"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
