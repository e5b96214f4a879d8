#include "job/job_document.hpp"

#include <ganglion/job.hpp>

#include "base/text.hpp"
#include "job/job_keys.hpp"
#include "tests/support/check.hpp"

using namespace ganglion;
using namespace ganglion::testing;

namespace {

Job one_layer_job(const std::string& more, const std::vector<std::string>& overrides = {},
                  const Path& file = "/a.toml") {
    return parse_job("[model]\ninput = 4\n[[layer]]\ntype = 'dense'\nsize = 2\n[data]\n" + more,
                     file, overrides);
}

std::string repeated(const std::string& text, int count) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(job_document)

BOOST_AUTO_TEST_CASE(deep_nesting_in_a_file_is_refused) {
    const std::string key = repeated("a.", 60'000) + "a";
    for (const std::string& line :
         {key + " = 1", "[" + key + "]", "[[" + key + "]]", "x = {" + key + " = 1}",
          repeated("'a' . \"/=\" . ", 30'000) + "a = 1", "x = " + repeated("[", 60'000),
          "x = " + repeated("{a.a.a.a = ", 60'000), R"(x = {y = """#"""", )" + key + " = 1}",
          R"(x = {y = '\', z = "\"#", )" + key + " = 1}"}) {
        BOOST_CHECK(fails_with([&] { one_layer_job(line); }, "/a.toml:7: nested past the limit"));
    }
    const std::string deepest = repeated("{" + repeated("a.", 15) + "a = ", 16);
    BOOST_CHECK(fails_with([&] { one_layer_job("x = " + deepest + "1" + repeated("}", 16)); },
                           "unknown key 'data.x'"));
}

BOOST_AUTO_TEST_CASE(deep_nesting_in_an_override_is_refused_briefly) {
    const std::string key = repeated("a.", 60'000) + "a";
    for (const std::string& setting : {key + "=1", "layer.layer1." + key + "=1",
                                       "train.lr={" + key + "=1}", "train.lr=1\n[" + key + "]"}) {
        BOOST_CHECK(fails_with([&] { one_layer_job("", {setting}); }, "...: nested past the"));
    }
    BOOST_CHECK(fails_with([&] { one_layer_job("", {"train.lr=1\n" + key + "=1"}); }, "a number"));
}

BOOST_AUTO_TEST_CASE(dots_and_brackets_in_strings_and_comments_are_not_nesting) {
    const std::string noise = repeated("[{.", 40);
    for (const std::string quote : {"'", "\"", "'''", R"(""")"}) {
        const std::string value = std::string(quote).append(noise).append(quote);
        const Job job = one_layer_job("#" + noise, {"data.label=" + value});
        BOOST_CHECK(job.data.label == std::vector{noise});
    }
    const std::string dotted = repeated("v1.", 40);
    BOOST_CHECK(one_layer_job("", {"data.train=" + dotted}).data.train.x.filename() == dotted);
}

BOOST_AUTO_TEST_CASE(any_path_is_written_as_utf8_and_reads_back) {
    const Job job = one_layer_job("train = 'é.h5'",
                                  {"train.init=/w\xE9\x1B\\xE9.h5", "data.test=\"/t\xFF.h5\""},
                                  "/caf\xE9/a.toml");
    const std::string text = to_toml(job);
    BOOST_CHECK_EQUAL(printable(text), text);
    const Job again = parse_job(text, "/b.toml");
    BOOST_CHECK_EQUAL(again.data.train.x, "/caf\xE9/é.h5");
    BOOST_CHECK_EQUAL(again.data.test.x, "/t\xFF.h5");
    BOOST_CHECK_EQUAL(again.init.file, "/w\xE9\x1B\\xE9.h5");
    BOOST_CHECK(result_changes(again, job).empty());
    BOOST_CHECK(fails_with([&] { one_layer_job(R"(train = "a\u0000b")"); }, "no NUL"));
}

BOOST_AUTO_TEST_CASE(a_key_that_is_near_none_gets_the_list) {
    BOOST_CHECK(fails_with([&] { one_layer_job("zebra = 1"); },
                           "unknown key 'data.zebra'; the known keys are train, test"));
    BOOST_CHECK(fails_with([&] { one_layer_job(R"("\u001B[2J" = 1)"); }, R"('data.\x1B[2J')"));
}

BOOST_AUTO_TEST_CASE(a_layer_name_with_dots_or_spaces_is_refused_at_its_line) {
    BOOST_CHECK(fails_with([&] { one_layer_job("[[layer]]\ntype = 'dropout'\nname = 'a.b c'"); },
                           "/a.toml:9: layer.a.b c.name may hold only"));
}

BOOST_AUTO_TEST_SUITE_END()
