#include "cli/arguments.hpp"

#include "tests/support/check.hpp"

using namespace ganglion;
using namespace ganglion::cli;
using namespace ganglion::testing;

namespace {

using Words = std::vector<std::string>;

Arguments parsed(std::vector<const char*> words) {
    words.insert(words.begin(), "ganglion");
    return parse_arguments(static_cast<int>(words.size()), words.data());
}

}  // namespace

BOOST_AUTO_TEST_SUITE(command_line)

BOOST_AUTO_TEST_CASE(train_keeps_overrides_in_the_order_given) {
    const Arguments given = parsed({"train", "--threads", "2", "a.toml", "--set", "run.threads=3",
                                    "--backend=cuda", "--set", "train.betas=[0.5,0.6]",
                                    "--connectivity", "ghost", "--resume", "--stop-at", "7", "-q"});
    BOOST_CHECK(given.command == "train" && given.file == "a.toml" && given.help.empty());
    BOOST_CHECK(given.overrides == (Words{"run.threads=2", "run.threads=3", "run.backend=cuda",
                                          "train.betas=[0.5,0.6]", "model.connectivity=ghost"}));
    BOOST_CHECK(given.resume && given.stop_at == 7 && given.quiet && !given.json);
}

BOOST_AUTO_TEST_CASE(defaults) {
    BOOST_CHECK(!parsed({"train", "a"}).stop_at);
    BOOST_CHECK_EQUAL(parsed({"verify", "a"}).steps, 10);
    BOOST_CHECK_EQUAL(parsed({"bench", "a"}).seconds, 3);
    const DiffOptions diff = parsed({"diff", "a", "b"}).diff;
    BOOST_CHECK(!diff.atol && !diff.rtol && !diff.all && diff.only.empty());
}

BOOST_AUTO_TEST_CASE(a_list_option_leaves_the_operands_alone) {
    const Arguments diff = parsed({"diff", "--only", "x", "a", "--only", "y", "b", "--atol", "0"});
    BOOST_CHECK(diff.file == "a" && diff.other == "b" && diff.diff.only == (Words{"x", "y"}));
    BOOST_CHECK(diff.diff.atol == 0.0);
    const Arguments plan = parsed({"plan", "--ranks", "2,64", "a"});
    BOOST_CHECK(plan.file == "a" && plan.rank_counts == (std::vector<Index>{2, 64}));
}

BOOST_AUTO_TEST_CASE(predict_takes_ranges_of_neurons) {
    const Arguments given = parsed({"predict", "run", "x", "--out", "o", "--neurons", "17,40:50",
                                    "--backend", "reference", "--header", "false"});
    BOOST_CHECK(given.predict.neurons == (std::vector<Range>{{17, 18}, {40, 50}}));
    BOOST_CHECK(given.predict.run.backend == BackendKind::reference && given.table.header == false);
    for (const char* bad : {"a", "-1", "1:", "1,,2", "1:2:3", "99999999999"}) {
        BOOST_CHECK(fails_with(
            [&] {
                parsed({"predict", "r", "x", "--out", "o", "--neurons", bad});
            },
            "--neurons"));
    }
}

BOOST_AUTO_TEST_CASE(generate_takes_one_list_of_tokens) {
    BOOST_CHECK(parsed({"generate", "--tokens", "010, 2", "r"}).generate.tokens ==
                (std::vector<Index>{10, 2}));
    BOOST_CHECK(fails_with(
        [] {
            parsed({"generate", "r", "--tokens", "1", "--tokens", "2"});
        },
        "--tokens"));
    BOOST_CHECK(fails_with([] { parsed({"generate", "r", "--tokens", "1,,2"}); }, "--tokens"));
}

BOOST_AUTO_TEST_CASE(a_leading_zero_does_not_make_a_number_octal) {
    BOOST_CHECK(parsed({"train", "a", "--stop-at", "00001000"}).stop_at == 1000);
    BOOST_CHECK(parsed({"generate", "a", "--window", "010"}).generate.window == 10);
    BOOST_CHECK(parsed({"plan", "a", "--ranks", "016,0032"}).rank_counts ==
                (std::vector<Index>{16, 32}));
    BOOST_CHECK(parsed({"verify", "a", "--steps", "010"}).steps == 10);
}

BOOST_AUTO_TEST_CASE(help_and_version_run_no_command) {
    BOOST_CHECK(parsed({"train", "--help"}).help.find("--stop-at") != std::string::npos);
    BOOST_CHECK(parsed({"--help"}).help.find("inspect") != std::string::npos);
    BOOST_CHECK(parsed({"--version"}).help.starts_with("ganglion "));
}

BOOST_AUTO_TEST_CASE(bad_usage_says_where_to_look) {
    const std::vector<std::pair<std::vector<const char*>, std::string>> cases{
        {{}, "give one of train, verify"},
        {{"trian"}, "'trian' is no command"},
        {{"train"}, "JOB is required; see ganglion train --help"},
        {{"train", "a", "--bogus"}, "--bogus"},
        {{"train", "a", "--stop-at", "soon"}, "--stop-at"},
        {{"bench", "a", "--seconds", "-1"}, "--seconds"},
        {{"plan", "a"}, "--ranks is required"},
        {{"predict", "a", "b"}, "--out is required"},
        {{"inspect", "a", "b"}, "see ganglion inspect --help"}};
    for (const auto& entry : cases)
        BOOST_CHECK(fails_with([&] { parsed(entry.first); }, entry.second));
}

BOOST_AUTO_TEST_SUITE_END()
