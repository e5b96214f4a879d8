#include "data/files.hpp"
#include "predict/predict.hpp"
#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

struct RowTables : TemporaryFolder {
    Index rows_of(const std::string& text) const {
        put("t.csv", text);
        return load_table({root / "t.csv"}, job.data).size();
    }

    /// Reads `text` as `predict` does after training on `trained`.
    Dataset predicted(const std::string& trained, const std::string& text,
                      const DataOptions& options = {}) const {
        put("t.csv", trained);
        put("new.csv", text);
        const DataRecord record{.names = load_data(job).train.names()};
        return load_files({root / "new.csv"}, prediction_expectation(job, record, options));
    }

    Job job = dense_job(root / "t.csv", 2, 2);
};

const std::string two_inputs = "u,v,kind\n1,2,p\n3,4,q\n";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(table_rows, RowTables)

BOOST_AUTO_TEST_CASE(a_full_row_that_starts_with_a_hash_is_a_sample) {
    BOOST_TEST(rows_of("tag,kind\nnews,p\n#sale,q\n# a note\n#,q\nblog,q\n") == 4);
    BOOST_TEST(rows_of("#sale,q\nnews,p\nnews,q\nblog,p\n") == 4);
    BOOST_TEST(rows_of("colour,u,kind\n#123456,1,p\n#ff0000,2,q\n") == 2);
    BOOST_TEST(rows_of("tag,u\nnews,1\n# a note, in passing\n#sale,2\n") == 2);
    BOOST_TEST(rows_of("#tag,kind\nnews,p\nnews,p\n") == 2);
    BOOST_TEST(
        fails_with([&] { rows_of("tag,kind\nnews,p\n# sale,q\n"); }, "line 3 starts with #"));
    BOOST_TEST(fails_with([&] { rows_of("u,kind\n1,p\n2,p\n#DIV/0!,q\n"); }, "line 4, column `u`"));
    BOOST_TEST(fails_with([&] { rows_of("u,kind\n1,p\n2,p\n#N/A,q\n"); }, "line 4, column `u`"));
}

BOOST_AUTO_TEST_CASE(a_first_row_with_gaps_is_neither_a_title_nor_a_header) {
    job.data.missing = Missing::mean;
    for (const std::string first : {",,p\n", "NA,NA,p\n", "#N/A,3,p\n"})
        BOOST_TEST(rows_of(first + "1,2,p\n3,5,q\n") == 3, first);
    BOOST_TEST(rows_of("Birds,,\n1,2,p\n3,5,q\n") == 2);
}

BOOST_AUTO_TEST_CASE(prediction_keeps_an_empty_row_in_its_place) {
    BOOST_TEST(fails_with([&] { predicted(two_inputs, "u,v\n1,2\n,\n5,1\n"); }, "line 3 is empty"));
    BOOST_TEST(predicted(two_inputs, "u,v\n1,2\n\n5,1\n,\n").size() == 2);
    BOOST_TEST(predicted(two_inputs, "id,u,v\na,1,2\n,,\nb,5,1\n").id(1) == "b");
    job.data.missing = Missing::mean;
    const Floats inputs = inputs_of(predicted(two_inputs, "u,v\n1,2\n,\n5,1\n,\n\n"));
    BOOST_TEST((inputs.size() == 8 && std::isnan(inputs[2]) && inputs[4] == 5));
    BOOST_TEST(predicted(two_inputs, ",\n1,2\n").size() == 2);
    job.model.input = 1;
    BOOST_TEST(predicted("u,kind\n1,p\n2,q\n", "u\n1\n\n2\n\"\"\n\n").size() == 4);
}

BOOST_AUTO_TEST_CASE(inputs_and_targets_in_two_files_stay_side_by_side) {
    job.data.train.y = root / "y.csv";
    put("t.csv", "u,v\n1,2\n,\n5,6\n7,8\n");
    put("y.csv", "kind\n0\n0\n\n1\n");
    BOOST_TEST(fails_with([&] { load_data(job); }, "t.csv: line 3 is empty"));
    job.data.missing = Missing::drop;
    for (const char* targets : {"kind\n0\n0\n\n1\n", "kind\np\np\n\nq\n", "p\np\n#N/A\nq\n"}) {
        put("y.csv", targets);
        const Dataset data = load_data(job).train;
        BOOST_TEST(same_bits(inputs_of(data), Floats{1, 2, 7, 8}));
        BOOST_TEST(same_bits(targets_of(data), Floats{0, 1}));
    }
    put("y.csv", "0\n\n0\n\n1\n\n1\n");
    BOOST_TEST(same_bits(targets_of(load_data(job).train), Floats{0, 1, 1}));
}

BOOST_AUTO_TEST_CASE(a_doubtful_number_has_the_training_table_s_decimal_mark) {
    const std::string commas = "u\tv\tkind\n1.250\t0,5\tp\n2\t4\tq\n";
    const std::string doubtful = "u\tv\tkind\n1.250\t3\tp\n";
    BOOST_TEST(inputs_of(predicted(commas, doubtful))[0] == 1250);
    BOOST_TEST(inputs_of(predicted(commas, doubtful, {.decimal = "."}))[0] == 1.25);
    BOOST_TEST(inputs_of(predicted(commas, "u,v\n1.250,0.5\n"))[0] == 1.25);
    BOOST_TEST(fails_with([&] { predicted(commas, "u,v\n1.250,3\n"); }, "set --decimal"));
    put(job.data.test.x = root / "test.csv", doubtful);
    BOOST_TEST(inputs_of(load_data(job).test.value())[0] == 1250);
    job.data.decimal = ",";
    BOOST_TEST(inputs_of(predicted(doubtful, doubtful))[0] == 1250);
    job = dense_job(root / "t.csv", 1, 2);
    BOOST_TEST(
        same_bits(inputs_of(predicted("u;kind\n0,5;p\n", "u\n1,5\n2,5\n")), Floats{1.5, 2.5}));
}

BOOST_AUTO_TEST_CASE(prediction_takes_the_encoding_delimiter_and_header_of_training) {
    job.data.encoding = "latin-1";
    job.data.delimiter = ":";
    const std::string trained = "\xE9:v:kind\n1:2:p\n3:4:q\n";
    BOOST_TEST(predicted(trained, trained).size() == 2);
    BOOST_TEST(predicted(trained, "\xE9,v\n1,2\n").size() == 1);
    BOOST_TEST(predicted(trained, "é,v\n1,2\n", {.encoding = "utf-8"}).size() == 1);
    BOOST_TEST(fails_with([&] { predicted(trained, "é,v\n1,2\n"); }, "see --encoding"));
    job = dense_job(root / "t.csv", 2, 2);
    BOOST_TEST(predicted("red,p\nred,p\nblue,q\n", "blue\nred\n").size() == 2);
    job.data.header = false;
    const std::string years = "2019,2020,p\n1,2,q\n";
    BOOST_TEST(predicted(years, years).size() == 2);
    BOOST_TEST(predicted(years, "u,v\n1,2\n").size() == 1);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
