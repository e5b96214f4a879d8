#include <fmt/format.h>

#include "data/array.hpp"
#include "data/gaps.hpp"
#include "data/repeated_sum.hpp"
#include "data/scaling.hpp"
#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

/// The same values in an array that holds all of its zeros.
Dataset written_out(const Dataset& data) {
    const Array& array = data.input_array();
    ArrayBuilder builder("copy", array.shape(), KeptType::float64, {true, true});
    Doubles values(array.width());
    for (Index row = 0; row < array.rows(); ++row) {
        array.read(row, {0, array.width()}, values.data());
        for (const double value : values) builder.add(value);
    }
    return data.with_arrays(builder.finish(), data.shared_targets());
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sparse_data, TemporaryFolder)

BOOST_AUTO_TEST_CASE(a_repeated_sum_has_the_bits_of_a_loop) {
    Draws draws(1);
    for (int trial = 0; trial < 4000; ++trial) {
        // Terms of few digits make ties, and sums near 2^53 round them.
        const auto number = [&](Index most_exponent) {
            const double digits = trial % 2 == 0 ? draws.reals<double>(1)[0]
                                                 : static_cast<double>(draws.between(-9, 9));
            return std::ldexp(digits, static_cast<int>(draws.between(-3, most_exponent)));
        };
        const double term = number(3);
        const double start = number(trial % 3 == 0 ? 8 : 56) + number(10);
        const Index count = draws.between(0, 3000);
        double sum = start;
        for (Index i = 0; i < count; ++i) sum += term;
        BOOST_REQUIRE(same_bits(Doubles{add_repeatedly(start, term, count)}, Doubles{sum}));
    }
}

BOOST_AUTO_TEST_CASE(spread_categories_give_the_bits_of_a_plain_array) {
    Draws draws(2);
    std::string text = "time,shop,size,colour,kind\n";
    for (int row = 0; row < 600; ++row) {
        const auto cell = [&](const std::string& value) {
            return draws.between(0, 30) == 0 ? "" : value;
        };
        text += fmt::format("{},", 1700000000 + row);
        text += cell(fmt::format("s{}", draws.between(0, 40))) + ",";
        text += cell(fmt::format("{}", draws.between(-3, 3))) + ".1,";
        text += cell(row % 3 == 0 ? "red" : "blue") + ",p\n";
    }
    put("t.csv", text);
    std::vector<Index> samples(500);
    std::iota(samples.rbegin(), samples.rend(), 50);
    const Dataset gappy = load_table({root / "t.csv"}, {.missing = Missing::mean}).subset(samples);
    BOOST_TEST(gappy.digest() == written_out(gappy).digest());
    BOOST_TEST(complete_samples(gappy, true).value().size() ==
               complete_samples(written_out(gappy), true).value().size());
    const Doubles means = input_means(gappy, gappy.features());
    BOOST_TEST(same_bits(means, input_means(written_out(gappy), gappy.features())));

    const Dataset filled = fill_gaps(gappy, means);
    BOOST_TEST(filled.input_array().is_sparse());
    const Scaling scaling = standardization(filled, filled.features());
    const Scaling plain = standardization(written_out(filled), filled.features());
    BOOST_TEST(same_bits(scaling.deviation, plain.deviation));
    BOOST_TEST(
        (!plain.precise_mean.empty() && same_bits(scaling.precise_mean, plain.precise_mean)));
    BOOST_TEST(filled.digest() == written_out(filled).digest());
    BOOST_TEST(filled.scaled(scaling).digest() == written_out(filled).scaled(plain).digest());
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
