#include <fmt/format.h>

#include "data/files.hpp"
#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

using namespace std::string_literals;

const std::string bird_header = "span,body mass,pitch,bird\n";
const std::string bird_rows =
    "1.5,-2,0.25,owl\n0.5,3,1,auk\n-1,0.75,2,tern\n2,1.25,-3,auk\n0,4,0.5,owl\n3,1,1.5,auk\n";

struct Tables : TemporaryFolder {
    Dataset read(const std::string& text, const Preparation& given = {}) const {
        put(job.data.train.x, text);
        return load_data(job, given).train;
    }

    auto refused(const std::string& text, const std::string& words,
                 const Preparation& given = {}) const {
        return fails_with([&] { read(text, given); }, words);
    }

    Job job = dense_job(root / "t.csv", 3, 3);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(tables, Tables)

BOOST_AUTO_TEST_CASE(a_fault_in_a_row_gets_its_line_and_column) {
    for (const auto& [row, words] : std::vector<std::pair<std::string, std::string>>{
             {"1,2,auk", "line 8 has 3 cells, not 4"},
             {"Total", "line 8 has 1 cell, not 4"},
             {"1,,3,auk", "line 8, column `body mass` is empty"},
             {"1,2,3,", "line 8, column `bird` is empty"},
             {"n/a,2,3,auk", "line 8, column `span` is not a number, but the missing value `n/a`"},
             {"#N/A,2,3,auk", "line 8, column `span` is not a number, but the missing value"},
             {"1,2,NaN,auk", "line 8, column `pitch` is not a number, but the missing value"},
             {"1,2,high,auk", "line 8, column `pitch` is not a number: `high`"},
             {"1,2,1e39,auk", "line 8, column `pitch` is too large"},
             {"1,2,\"0,5\",auk", "is not a number with the decimal mark '.'"},
             {"1,2,3,Auk", "spell a class one way"},
             {"1,2,3,wren", "4 classes (auk, owl, tern, wren)"},
             {"\"1,2,3,auk", "quote on line 8"}})
        BOOST_TEST(refused(bird_header + bird_rows + row + "\n", words));
}

BOOST_AUTO_TEST_CASE(a_table_of_the_wrong_form_gets_its_cause) {
    BOOST_TEST(refused("1,2,auk\n" + bird_rows, "line 1 has 3 cells, not 4"));
    BOOST_TEST(refused("a;b;c;d\n1,234;1;2;auk\n", "line 2, column `a` has `1,234`, whose mark"));
    BOOST_TEST(refused(bird_header, "no samples"));
    BOOST_TEST(refused("age," + bird_header + "1,2,3,4,auk\n", "4 columns of inputs (age, span"));
    BOOST_TEST(refused("\n\n", "is empty"));
}

BOOST_AUTO_TEST_CASE(a_word_for_a_gap_is_a_class_only_if_the_job_says_so) {
    job = dense_job(root / "t.csv", 3, 4);
    for (const std::string word : {"NA", "?", "NaN", "null", "#N/A"})
        BOOST_TEST(refused(bird_rows + "1,2,3," + word, "line 7, column 4 has a missing target"));
    const std::string text = bird_rows + "1,2,3,NA";
    BOOST_TEST(refused(text, R"(data.classes = ["NA", "auk", "owl", "tern"])"));
    job.data.classes = {"tern", "NA", "auk", "owl"};
    BOOST_TEST(same_bits(targets_of(read(text)), Floats{3, 2, 0, 2, 3, 2, 1}));
    BOOST_TEST(refused(text + "\n1,2,3,wren", "`wren`, but data.classes has only tern, NA"));
    job.data.classes = {};
    BOOST_TEST(read(bird_rows + "1,2,3,none").names().classes.size() == 4);
}

BOOST_AUTO_TEST_CASE(numeric_classes_count_in_numeric_order) {
    const std::string text = bird_header + "1,2,3,10\n1,2,3,-1\n1,2,3,+9\n1,2,3,9.0\n";
    BOOST_TEST(same_bits(targets_of(read(text)), Floats{2, 0, 1, 1}));
    job = dense_job(root / "t.csv", 3, 4);
    job.data.classes = {"9", "5", "10", "-1"};
    BOOST_TEST(same_bits(targets_of(read(text)), Floats{2, 3, 0, 0}));
}

BOOST_AUTO_TEST_CASE(a_first_row_of_numbers_that_may_be_names_needs_data_header) {
    for (const std::string first :
         {"0,1,2,kind", "1,2,3,kind", "2019,2020,2021,kind", "2020,1990,2005,kind",
          "400.5,402.25,410,kind", "7157,672,1956,kind"}) {
        job.data.header.reset();
        BOOST_TEST(
            refused(first + "\n0.5,1,7,owl\n0.5,1,7,owl\n1,2,0.5,auk\n3,2.5,0,auk\n1.5,1,0,owl\n",
                    "set data.header"));
        job.data.header = true;
        BOOST_TEST(read(first + "\n" + bird_rows).size() == 6);
    }
    job.data.header.reset();
    for (const std::string first : {"0,0,0,auk", "3,1,2,auk", "0.5,1.5,4,auk", "900,1,2,auk"})
        BOOST_TEST(read(first + "\n" + bird_rows).size() == 7);
    BOOST_TEST(read("1,2,3,auk\n4,1,1,owl\n").size() == 2);
    BOOST_TEST(read("2019,2020,2021,auk\n1990,1991,2001,owl\n").size() == 2);
}

BOOST_AUTO_TEST_CASE(titles_are_skipped_up_to_their_limit_and_refused_past_it) {
    const std::uint64_t plain = read(bird_header + bird_rows).digest();
    for (const std::string title : {"A title", "Title {}", "Title {},,,"}) {
        const auto with_titles = [&](int count) {
            std::string text;
            for (int i = 0; i < count; ++i) text += fmt::format(fmt::runtime(title), i) + "\n";
            return text + bird_header + bird_rows;
        };
        BOOST_TEST(read(with_titles(299)).digest() == plain);
        for (const int count : {300, 598, 599, 2000})
            BOOST_TEST(refused(with_titles(count), "at most 299 rows"), count << " of " << title);
    }
}

BOOST_AUTO_TEST_CASE(other_formats_are_named) {
    for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
             {"CDF\1\0\0\0\0"s, "is a netCDF-3 file"},
             {"MATLAB 5.0 MAT-file" + std::string(105, ' ') + "\0\1IM"s, "-v7.3"},
             {"PAR1\x15\4\x15", "Parquet"},
             {"% birds\n@RELATION birds\n@attribute a real\n@attribute b {x,y}\n@data\n?,x\n1,y\n",
              "ARFF"},
             {"+1 1:0.5 3:2\n-1 2:1e3 3:1\n", "LIBSVM"},
             {"{\"a\": 1, \"b\": 2}\n{\"a\": 3, \"b\": 4}\n", "JSON"}})
        BOOST_TEST(refused(text, words));
    BOOST_TEST(read("PAR1,PAR2,PAR3,bird\n" + bird_rows).size() == 6);
}

BOOST_AUTO_TEST_CASE(a_given_preparation_orders_the_columns_and_classes_and_scales) {
    const Preparation given{{{"pitch", "span", "body mass"}, {"bird"}, {"tern", "owl", "auk"}},
                            Scaling{.scale = 2}};
    const Dataset data = read("bird,span,body mass,pitch\nauk,1,2,3\n", given);
    BOOST_TEST(same_bits(inputs_of(data), Floats{6, 2, 4}));
    BOOST_TEST(same_bits(targets_of(data), Floats{2}));
    BOOST_TEST(data.names().classes == given.names.classes);
    BOOST_TEST(read("span,body mass,pitch,kind\n1,2,3,auk\n", given).names().labels[0] == "kind");
    job.init.file = "first.h5";
    BOOST_TEST(refused(bird_header + "1,2,3,wren\n", "train.init_data = false", given));
    BOOST_TEST(refused("a,b,c,bird\n1,2,3,auk\n", "train.init_data = false", given));
}

BOOST_AUTO_TEST_CASE(a_column_of_unix_times_is_centred_before_it_is_rounded) {
    job = dense_job(root / "t.csv", 1, 2);
    job.data.standardize = true;
    BOOST_TEST(
        same_bits(inputs_of(read("time,late\n1700000000,0\n1700000002,1\n")), Floats{-1, 1}));
}

BOOST_AUTO_TEST_CASE(prediction_reads_missing_targets_as_gaps) {
    put("t.csv", bird_header + "1,2,3,?\n1,2,3,owl\n1,2,3,\n1,2,3,NA\n");
    const Floats targets =
        targets_of(load_files(job.data.train, {.role = DataRole::prediction,
                                               .names = {.classes = {"NA", "auk", "owl"}}}));
    BOOST_TEST(
        (std::isnan(targets[0]) && targets[1] == 2 && std::isnan(targets[2]) && targets[3] == 0));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
