#include "data/examples.hpp"

#include "tests/support/check.hpp"
#include "tests/support/draws.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(examples)

BOOST_AUTO_TEST_CASE(packing_keeps_each_example_once_and_wastes_little) {
    for (int seed = 0; seed < 20; ++seed) {
        Draws draws(seed);
        Model model(draws.between(50, 200));
        model.precision = seed % 2 == 0 ? Precision::float32 : Precision::bfloat16;
        std::vector<Example> all(300);
        Index needed = 0;
        for (Index i = 0; i < std::ssize(all); ++i) {
            all[i].tokens.assign(draws.between(1, draws.between(1, model.input.size())), i);
            needed += round_up(std::ssize(all[i].tokens), seed % 2 == 0 ? 1 : 8);
        }
        const Dataset packed = Dataset(all).packed(model);
        BOOST_TEST(packed.features() <= model.input.size());
        BOOST_TEST(packed.size() <= 2 + needed / model.input.size() * 11 / 10);
        std::vector<Index> seen(all.size());
        ExampleRow row;
        for (Index sample = 0; sample < packed.size(); ++sample) {
            examples_of(packed)->read_row(sample, row);
            for (const Range own : row.examples) {
                const auto number = static_cast<std::size_t>(row.tokens[own.begin]);
                seen[number] += std::count(row.tokens.begin() + own.begin,
                                           row.tokens.begin() + own.end, number);
                BOOST_TEST(row.weights[own.begin] == 0);
            }
        }
        for (std::size_t i = 0; i < all.size(); ++i)
            BOOST_TEST(seen[i] == std::ssize(all[i].tokens));
    }
}

BOOST_AUTO_TEST_CASE(the_digest_covers_tokens_weights_and_where_examples_end) {
    const auto digest = [](const std::vector<Example>& list) { return Dataset(list).digest(); };
    const std::uint64_t plain = digest({{{1, 2, 3}}, {{4, 5}}});
    BOOST_TEST(digest({{{1, 2, 3}, {7, 1, 1}}, {{4, 5}}}) == plain);  // the first is no target
    BOOST_TEST(digest({{{1, 2, 3}, {1, 1, 2}}, {{4, 5}}}) != plain);
    BOOST_TEST(digest({{{1, 2, 0}}, {{4, 5}}}) != plain);
    BOOST_TEST(digest({{{1, 2}}, {{3, 4, 5}}}) != plain);
}

BOOST_AUTO_TEST_CASE(a_bad_example_is_named) {
    const auto refused = [](const Example& second, const std::string& words) {
        return fails_with(
            [&] {
                check_inputs(Dataset(std::vector<Example>{{{1, 2}}, second}),
                             {.input = 3, .output = 9, .positions = 3, .vocabulary = 9});
            },
            words);
    };
    BOOST_TEST(refused({}, "example 1 has no tokens"));
    BOOST_TEST(refused({{1, 2}, {1}}, "example 1 has 2 tokens but 1 weight"));
    BOOST_TEST(refused({{1, 2}, {1, NAN}}, "example 1 has a weight that is not finite"));
    BOOST_TEST(refused({{1, 9}}, "position 1 of example 1 has the token 9"));
    BOOST_TEST(refused({{1, 2, 3, 4}}, "example 1 has 4 tokens, but model.input is 3"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
