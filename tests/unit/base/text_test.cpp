#include "base/text.hpp"

#include <boost/test/unit_test.hpp>

using namespace ganglion;
using namespace std::string_literals;

BOOST_AUTO_TEST_SUITE(text)

BOOST_AUTO_TEST_CASE(printable_keeps_ordinary_text) {
    for (const char* plain : {"", "a\\b \"c\"\nd", "Größe\u00A0€ 日本 😀 \U0010FFFF"})
        BOOST_CHECK_EQUAL(printable(plain), plain);
}

BOOST_AUTO_TEST_CASE(printable_escapes_controls_and_invalid_bytes) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {"\x1B[2J", R"(\x1B[2J)"},
        {"\0\t\r\x7F"s, R"(\x00\x09\x0D\x7F)"},
        {"\xC2\x9B", R"(\xC2\x9B)"},                   // the C1 form of ESC [
        {"caf\xE9.h5", R"(caf\xE9.h5)"},               // Latin-1
        {"\x80\xE2\x82", R"(\x80\xE2\x82)"},           // a lone tail, and a cut character
        {"\xC0\x9B", R"(\xC0\x9B)"},                   // overlong
        {"\xED\xA0\x80", R"(\xED\xA0\x80)"},           // a surrogate
        {"\xF4\x90\x80\x80", R"(\xF4\x90\x80\x80)"}};  // past U+10FFFF
    for (const auto& [given, safe] : cases) {
        BOOST_CHECK_EQUAL(printable(given), safe);
        BOOST_CHECK_EQUAL(printable(safe), safe);
    }
}

BOOST_AUTO_TEST_CASE(only_a_near_word_is_suggested) {
    const std::vector<std::string> known{"train",  "test", "batch",       "lr",
                                         "epochs", "eps",  "weight_decay"};
    const std::vector<std::pair<std::string, std::string>> cases{{"bacth", "batch"},
                                                                 {"LR", "lr"},
                                                                 {"tset", "test"},
                                                                 {"epoch", "epochs"},
                                                                 {"batch_size", "batch"},
                                                                 {"learning_rate", "lr"},
                                                                 {"num_epochs", "epochs"},
                                                                 {"decay", "weight_decay"},
                                                                 {"wd", "weight_decay"},
                                                                 {"missing", ""},
                                                                 {"constraint", ""},
                                                                 {"x", ""},
                                                                 {"", ""},
                                                                 {std::string(1'000'000, 'e'), ""}};
    for (const auto& [word, match] : cases)
        BOOST_CHECK_EQUAL(near_match(word, known).value_or(""), match);
    BOOST_CHECK(!near_match("lr", {}));
}

BOOST_AUTO_TEST_CASE(numbers) {
    BOOST_CHECK_EQUAL(format_count(1'002'030), "1,002,030");
    BOOST_CHECK_EQUAL(format_bytes(1023), "1023 B");
    BOOST_CHECK_EQUAL(format_bytes(1.5 * (1 << 30)), "1.5 GiB");
    BOOST_CHECK_EQUAL(format_seconds(0.25), "250.0 ms");
    BOOST_CHECK_EQUAL(format_seconds(185), "3m05s");
    BOOST_CHECK_EQUAL(format_seconds(7260), "2h01m");
    BOOST_CHECK_EQUAL(format_shape({1, 28, 28}), "1x28x28");
    BOOST_CHECK_EQUAL(counted(1, "rank") + ", " + counted(2000, "rank"), "1 rank, 2,000 ranks");
}

BOOST_AUTO_TEST_CASE(lists) {
    BOOST_CHECK_EQUAL(format_ranks(std::vector{3}), "rank 3");
    BOOST_CHECK_EQUAL(format_ranks(std::vector{0, 4, 5, 6, 7}), "ranks 0, 4-7");
    std::vector<int> even;
    std::vector<std::string> names;
    for (int rank = 0; rank < 40; rank += 2) {
        even.push_back(rank);
        names.push_back(std::to_string(rank));
    }
    BOOST_CHECK(format_ranks(even).ends_with("30, and 4 more"));
    BOOST_CHECK(abridged(names).ends_with("18, ..., 34, 36, 38"));
    BOOST_CHECK(lines_of(as_lines(names)) == names);
    BOOST_CHECK_EQUAL(format_table({{"a", "bb"}, {"ccc", ""}}), "  a    bb\n  ccc");
}

BOOST_AUTO_TEST_SUITE_END()
