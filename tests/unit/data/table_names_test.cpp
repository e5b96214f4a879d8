#include <fmt/format.h>

#include "data/files.hpp"
#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

const std::string summer_nfc = "\u00E9t\u00E9";
const std::string summer_nfd = "e\u0301te\u0301";

struct NamedTables : TemporaryFolder {
    Dataset read(const std::string& text, const Preparation& given = {}) const {
        put(job.data.train.x, text);
        return load_data(job, given).train;
    }

    /// The categories of a column of codes with these cells.
    Strings categories_of(const Strings& cells) const {
        std::string text = "code;y\n";
        for (const std::string& cell : cells) text += cell + ";0\n";
        put("codes.csv", text);
        return load_table({root / "codes.csv"}, {.categorical = {"code"}})
            .names()
            .categories.at(0)
            .values;
    }

    /// Reads a column of codes for a model that knows these categories.
    Floats spread_as(const Strings& known, const std::string& cells) const {
        put("new.csv", "code\n" + cells);
        const Expectation expected{.role = DataRole::prediction,
                                   .names = {.columns = {"code"}, .categories = {{0, known}}},
                                   .model = ModelInterface{std::ssize(known), 2}};
        return inputs_of(load_files({root / "new.csv"}, expected));
    }

    Job job = dense_job(root / "t.csv", 1, 3);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(table_names, NamedTables)

BOOST_AUTO_TEST_CASE(two_spellings_of_an_accent_are_one_class_and_one_category) {
    const Dataset data = read(fmt::format("u,kind\n1,{}\n2,fall\n3,{}\n", summer_nfd, summer_nfc));
    BOOST_TEST(data.names().classes == (Strings{"fall", summer_nfc}));
    BOOST_TEST(same_bits(targets_of(data), Floats{1, 0, 1}));
    BOOST_TEST(categories_of({summer_nfd, "fall", summer_nfc}) == (Strings{"fall", summer_nfc}));
    BOOST_TEST(same_bits(spread_as({summer_nfd, "fall"}, summer_nfc), Floats{1, 0}));
    BOOST_TEST(same_bits(spread_as({"fall", summer_nfc}, summer_nfd), Floats{0, 1}));
}

BOOST_AUTO_TEST_CASE(a_name_with_one_spelling_keeps_it_and_its_place) {
    BOOST_TEST(read("u,kind\n1,fall\n2," + summer_nfd).names().classes ==
               (Strings{summer_nfd, "fall"}));
    BOOST_TEST(categories_of({"fall", summer_nfd}) == (Strings{summer_nfd, "fall"}));
}

BOOST_AUTO_TEST_CASE(a_job_may_spell_names_in_another_way_than_its_table) {
    job.data.label = {"\u00C9T\u00C9"};
    job.data.classes = {summer_nfc, "fall"};
    const std::string text = fmt::format("{0},u\nfall,1\n{0},2\n", summer_nfd);
    BOOST_TEST(same_bits(targets_of(read(text)), Floats{1, 0}));
    job.data.classes.push_back(summer_nfd);
    BOOST_TEST(fails_with([&] { read(text); }, "twice, in two spellings"));
}

BOOST_AUTO_TEST_CASE(a_checkpoint_with_a_class_for_each_spelling_keeps_both) {
    const Preparation given{{.classes = {summer_nfd, "fall", summer_nfc}}};
    const std::string text = fmt::format("u,kind\n1,{}\n2,{}\n", summer_nfc, summer_nfd);
    BOOST_TEST(same_bits(targets_of(read(text, given)), Floats{2, 0}));
}

BOOST_AUTO_TEST_CASE(letter_cases_are_compared_in_every_alphabet) {
    BOOST_TEST(fails_with([&] { read("u,kind\n1,Été\n2,été\n"); }, "spell a class one way"));
    BOOST_TEST(read("u,kind\n1,Δ\n2,δ\n").names().classes.size() == 2);
}

BOOST_AUTO_TEST_CASE(hdf5_names_are_decoded_and_matched_as_a_table_s_are) {
    const Path file = job.data.train.x = root / "d.h5";
    TestDataset(file, "x", {3, 1}).write({1, 2, 3});
    const auto name_classes = [&](const std::vector<const char*>& names) {
        TestDataset(file, "y", {3}).write({0, 1, 2}).texts("classes", names);
    };
    name_classes({summer_nfd.c_str(), "fall", summer_nfc.c_str()});
    BOOST_TEST(fails_with([&] { load_data(job); }, "list each class once in data.classes"));
    job.data.classes = {"fall", summer_nfc};
    BOOST_TEST(same_bits(targets_of(load_data(job).train), Floats{1, 0, 1}));
    job.data.classes = {};
    name_classes({"\xE9t\xE9", "fall", "spring"});
    BOOST_TEST(fails_with([&] { load_data(job); }, "set data.encoding"));
    job.data.encoding = "windows-1252";
    BOOST_TEST(load_data(job).train.names().classes[0] == summer_nfc);
}

BOOST_AUTO_TEST_CASE(different_codes_of_one_value_stay_apart) {
    for (const Strings& pair : {Strings{"01", "1"}, Strings{"1.1", "1.10"}, Strings{"10E2", "1E3"},
                                Strings{"9007199254740992", "9007199254740993"}}) {
        BOOST_TEST(categories_of({pair[1], "0.5", pair[0]}) == (Strings{"0.5", pair[0], pair[1]}));
        BOOST_TEST(same_bits(spread_as(pair, pair[1] + "\n" + pair[0]), Floats{0, 1, 1, 0}));
        const Dataset data = read(fmt::format("u,kind\n1,{}\n2,0\n3,{}\n", pair[1], pair[0]));
        BOOST_TEST(same_bits(targets_of(data), Floats{2, 0, 1}));
        BOOST_TEST(data.names().classes == (Strings{"0", pair[0], pair[1]}));
    }
}

BOOST_AUTO_TEST_CASE(the_ways_in_which_programs_print_a_number_are_one_code) {
    BOOST_TEST(categories_of({"1", "1.0", "+1", "1.000e+00", "10", "02"}) ==
               (Strings{"1", "2", "10"}));
    BOOST_TEST(same_bits(targets_of(read("u,kind\n1,1\n2,1.0\n3,02\n")), Floats{1, 1, 2}));
    job = dense_job(root / "t.csv", 1, 1);
    job.train.loss = LossKind::mse;
    BOOST_TEST(same_bits(targets_of(read("u,price\n1,1.50\n2,1.5\n")), Floats{1.5, 1.5}));
}

BOOST_AUTO_TEST_CASE(another_file_cannot_join_two_codes) {
    BOOST_TEST(same_bits(spread_as({"1", "2"}, "02\n1.0\n"), Floats{0, 1, 1, 0}));
    BOOST_TEST(fails_with([&] { spread_as({"1", "2"}, "01\n1\n"); }, "only one category for both"));
    BOOST_TEST(fails_with([&] { spread_as({"01", "1"}, "001\n"); }, "never seen"));
    BOOST_TEST(fails_with(
        [&] {
            spread_as({"7", "9007199254740992"}, "9007199254740993\n");
        },
        "never seen"));
    put(job.data.test.x = root / "test.csv", "u,kind\n1,01\n2,1\n");
    BOOST_TEST(fails_with([&] { read("u,kind\n1,0\n2,1\n"); }, "only one class for both"));
}

BOOST_AUTO_TEST_CASE(an_array_s_codes_must_fit_float64) {
    const Path file = job.data.train.x = root / "d.h5";
    TestDataset(file, "x", {3, 1}, H5T_NATIVE_INT64).write({1, 2, 0x1p53});
    TestDataset(file, "y", {3}, H5T_NATIVE_INT64).write({1, 2, 0x1p53});
    BOOST_TEST(fails_with([&] { load_data(job); }, "/y has the code 9007199254740992"));
    job.data.categorical = {"1"};
    BOOST_TEST(fails_with([&] { load_data(job); }, "column 1 has the code 9007199254740992"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
