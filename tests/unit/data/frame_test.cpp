#include "data/frame.hpp"

#include "data/categories.hpp"
#include "data/table_form.hpp"
#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

struct Frames : TemporaryFolder {
    void add(const std::string& name, Doubles numbers, Strings words = {}, bool is_whole = false) {
        frame.push_back({name, held.emplace_back(std::move(numbers)), std::move(words), is_whole});
    }

    Dataset read_columns() const {
        return arranged(read_frame("x", frame, expected, TableUse::both, 0), expected);
    }

    void require_same_as(const std::string& text) const {
        put(root / "t.csv", text);
        const Dataset table = load_files({root / "t.csv"}, expected);
        const Dataset data = read_columns();
        BOOST_TEST(data.digest() == table.digest());
        BOOST_TEST(input_names(data.names(), data.features()) ==
                   input_names(table.names(), table.features()));
        BOOST_TEST(data.names().labels == table.names().labels);
        BOOST_TEST(data.names().classes == table.names().classes);
        BOOST_TEST(same_bits(inputs_of(data), inputs_of(table)));
        BOOST_TEST(same_bits(targets_of(data), targets_of(table)));
    }

    auto refused(const std::string& words) const {
        return fails_with([&] { read_columns(); }, words);
    }

    std::vector<Doubles> held;
    DataFrame frame;
    Expectation expected;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(frames, Frames)

BOOST_AUTO_TEST_CASE(columns_give_what_their_table_gives) {
    add(" span", {0.1, -2, 1e-40});
    add("id", {7, 8, 9});
    add("is\r\nland", {1, 0, 2}, {"Dream ", "Bis\ncoe", "Dream"});
    add("year", {2009, 2007, 2009}, {}, true);
    add("dose", {1e-5, 2, 1e16});
    add("code", {0, 1, 2}, {"01", "1", "9007199254740993"});
    add("tagged", {0, 1, 0}, {"True", "False"});
    add("bird", {0, 1, 0}, {"owl", "auk"});
    expected.options.categorical = {"year", "dose", "code"};
    require_same_as(
        "span,id,is land,year,dose,code,tagged,bird\n"
        "0.1,7,Bis coe,2009,1e-05,01,True,owl\n"
        "-2,8,Dream,2007,2.0,1,False,auk\n"
        "1e-40,9,Dream,2009,1e+16,9007199254740993,True,owl\n");
}

BOOST_AUTO_TEST_CASE(a_number_matches_a_class_that_is_spelt_with_a_point) {
    add("span", {1, 2});
    add("size", {1, 2.5});
    expected.names.classes = {"2.5", "1.0"};
    BOOST_TEST(targets_of(read_columns()) == (Floats{1, 0}));
}

BOOST_AUTO_TEST_CASE(nan_and_the_usual_words_are_gaps) {
    add("span", {1, NAN, 3, 4});
    add("island", {0, 0, NAN, 1}, {"Dream", "NA"});
    add("mass", {1, 2, 3, 4});
    BOOST_TEST(refused("x: line 3, column `span` is not a number, but the missing value `NaN`"));
    expected.options.missing = Missing::mean;
    std::vector<bool> gaps;
    for (const float value : inputs_of(read_columns())) gaps.push_back(std::isnan(value));
    BOOST_TEST(gaps == (std::vector{false, false, true, false, false, true, false, true}));
}

BOOST_AUTO_TEST_CASE(no_row_is_a_comment_or_a_blank_line) {
    add("tag", {0, 1, 2}, {"# a", "", "b"});
    add("bird", {0, 1, 0}, {"owl", ""});
    BOOST_TEST(refused("x: line 3, column `tag` is empty"));
    expected.options.missing = Missing::drop;
    BOOST_TEST(read_columns().size() == 3);
}

BOOST_AUTO_TEST_CASE(the_keys_about_a_files_form_do_not_apply) {
    add("span", {0, 1}, {"1.250", "2"});
    add("mass", {1, 2});
    expected.options.decimal = ",";
    expected.options.header = false;
    BOOST_TEST(inputs_of(read_columns()) == (Floats{1.25, 2}));
}

BOOST_AUTO_TEST_CASE(faults_get_their_place) {
    BOOST_TEST(refused("x has no samples"));
    add("span", {1, 1e39});
    add("mass", {1, 2});
    BOOST_TEST(refused("x: line 3, column `span` is too large for a float32: `1e+39`"));
    held[0][1] = INFINITY;
    BOOST_TEST(refused("x: line 3, column `span` is not a number: `inf`"));
    frame[0].words = {std::string("a\0b", 3)};
    BOOST_TEST(refused("x: column `span` has a NUL"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
