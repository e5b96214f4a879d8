#include <ganglion/job.hpp>

#include "job/graph.hpp"
#include "job/job_keys.hpp"
#include "tests/support/check.hpp"

using namespace ganglion;
using namespace ganglion::testing;

namespace {

constexpr std::string_view three_layers = R"([model]
input = [1, 4, 4]
[[layer]]
name = "fc1"
type = "dense"
size = 300
activation = "relu"
[[layer]]
type = "dense"
size = 20
[[layer]]
type = "dense"
size = 3
[data]
train = { x = "x.idx", y = "sim.h5:/y" }
[train]
lr = 0.05
epochs = 3
)";

Job job_with(const std::string& more, const std::vector<std::string>& overrides = {}) {
    return parse_job(std::string(three_layers) + more, "/jobs/a.toml", overrides);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(job_file)

BOOST_AUTO_TEST_CASE(defaults_and_paths) {
    const Job job = job_with("");
    const Graph model = resolve(job.model, 1);
    BOOST_CHECK(model.layer_names() == (std::vector<std::string>{"fc1", "layer2", "layer3"}));
    BOOST_CHECK(model.layers[0].grain == 32 && model.layers[1].grain == 2 &&
                model.layers[2].grain == 1);
    BOOST_CHECK_EQUAL(job.data.train.y, "/jobs/sim.h5:/y");
    BOOST_CHECK_EQUAL(job.train.lr, 0.05F);
}

BOOST_AUTO_TEST_CASE(overrides) {
    const Job job =
        job_with("", {"train.steps=5", "layer.layer2.grain=4", "train.optimizer=adam",
                      "data.train.x=here.idx", "output.trace_steps=[1,2]", "run.time_limit=55m"});
    BOOST_CHECK(job.fit.steps == 5 && !job.fit.epochs);
    BOOST_CHECK(resolve(job.model, 1).layers[1].grain == 4);
    BOOST_CHECK(job.train.optimizer == Optimizer::adam);
    BOOST_CHECK_EQUAL(job.data.train.x, std::filesystem::current_path() / "here.idx");
    BOOST_CHECK_EQUAL(job.data.train.y, "/jobs/sim.h5:/y");
    BOOST_CHECK(job.fit.time_limit == 3300);
    BOOST_CHECK(job_with("", {"data.synthetic=9"}).data.train.x.empty());
}

BOOST_AUTO_TEST_CASE(errors_give_the_place_and_the_cause) {
    const std::vector<std::pair<std::string, std::string>> in_file{
        {"bacth = 3", "a.toml:19: unknown key 'train.bacth'; the nearest known key is 'batch'"},
        {"learning_rate = 3", "nearest known key is 'lr'"},
        {"threads = 3", "'threads' belongs in [run]"},
        {"[ouptut]", "nearest known key is 'output'"},
        {"batch = 0", "a.toml:19: train.batch must be at least 1, not 0"},
        {"batch = 1.5", "a.toml:19: train.batch must be a whole number"},
        {"momentum = nan", "train.momentum must be finite"},
        {"optimizer = 'lion'", "one of sgd, adam, adamw"},
        {"steps = 4", "in place of train.epochs"},
        {"batch = ", "a.toml:19:"},
        {"[[layer]]\ntype = 'dense'", "a.toml:19: layer.layer4.size is missing"},
        {"[[layer]]\ntype = 'dropout'\nrate = 1", "a.toml:21: layer.layer4.rate must be"},
        {"[[layer]]\ntype = 'dropout'\nname = 'fc1'", "a.toml:21: layer.fc1.name is used by two"},
        {"[run]\ntime_limit = 30", "a time with its unit"}};
    for (const auto& entry : in_file)
        BOOST_CHECK(fails_with([&] { job_with(entry.first); }, entry.second));
    const std::vector<std::pair<std::string, std::string>> in_override{
        {"train.lr=fast", "--set train.lr=fast: train.lr must be a number"},
        {"run.thread=2", "--set run.thread=2: unknown key"},
        {"rn.threads=2", "--set rn.threads=2: unknown key"},
        {"lr", "expected SECTION.KEY=VALUE"},
        {"layer.fc9.size=2", "no layer 'fc9'"},
        {"layer.fc1.halo=2", "has no effect unless"},
        {"output.trace_layers=fc2", "none of fc1, layer2, layer3"}};
    for (const auto& entry : in_override) {
        BOOST_CHECK(fails_with([&] { job_with("", {entry.first}); }, entry.second));
    }
}

BOOST_AUTO_TEST_CASE(a_written_job_reads_back) {
    const Job job =
        job_with("betas = [0.8, 0.95]\ninit = 'a \"b\"\\c.h5'\n[output]\ncheckpoint_every = '90s'",
                 {"model.connectivity=ghost", "model.blocks=ranks", "run.time_limit=1:00:00"});
    const Job again = parse_job(to_toml(job), "/elsewhere/b.toml");
    BOOST_CHECK_EQUAL(to_toml(again), to_toml(job));
    BOOST_CHECK_EQUAL(again.init.file, job.init.file);
    BOOST_CHECK(again.model.blocks == blocks_from_ranks);
}

BOOST_AUTO_TEST_CASE(only_some_changes_alter_a_result) {
    const Job job = job_with("");
    BOOST_CHECK(
        result_changes(job, job_with("", {"train.steps=9", "run.threads=3", "output.keep=5"}))
            .empty());
    BOOST_CHECK(result_changes(job, job_with("", {"train.lr=0.1"})) ==
                std::vector<std::string>{"train.lr changes from 0.05 to 0.1"});
}

BOOST_AUTO_TEST_CASE(the_model_wide_ghost_setting_covers_the_inner_layers) {
    Model model = job_with("").model.ghost(blocks_from_ranks, 2);
    const Graph resolved = resolve(model, 5);
    BOOST_CHECK(!resolved.layers[0].ghost() && resolved.layers[1].weights.blocks == 5 &&
                !resolved.layers[2].ghost());
    BOOST_CHECK_EQUAL(resolve(resolved.model, 2).layers[1].weights.blocks, 5);
    BOOST_CHECK(
        fails_with([&] { resolve(model, 21); }, "is 21, but layer layer2 has only 20 neurons"));
    model.layers.pop_back();
    BOOST_CHECK(fails_with([&] { resolve(model, 1); }, "reaches no layer"));
}

BOOST_AUTO_TEST_SUITE_END()
