// The arithmetic of bfloat16, on cases that are worked out here.

#include "backend/rounded_attention.hpp"
#include "backend/tensor_core.hpp"
#include "tests/support/backends.hpp"

namespace ganglion::testing {
namespace {

using Pairs = std::vector<FactorPair>;

float by_instruction(float sum, const Pairs& pairs) {
    return add_by_instruction(sum, static_cast<int>(pairs.size()), [&](int k) { return pairs[k]; });
}

/// One leaf of a product, which every CPU back end must compute alike.
float by_backends(const Pairs& pairs) {
    const Index terms = std::ssize(pairs);
    const ProductFactor left{.data = &pairs[0].left, .terms = {{terms, 2}}};
    const ProductFactor right{.data = &pairs[0].right, .terms = {{terms, 2}}};
    const auto sum_on = [&](Backend& backend) {
        std::vector<float> sum(1);
        backend.run(RoundedProduct{left, right, terms, {sum.data()}});
        return sum;
    };
    const std::vector<float> expected = sum_on(*reference_backend());
    for (const auto& backend : tuned_backends()) {
        BOOST_TEST(std::bit_cast<std::uint32_t>(sum_on(*backend)[0]) ==
                   std::bit_cast<std::uint32_t>(expected[0]));
    }
    return expected[0];
}

Pairs joined(Pairs first, const Pairs& second) {
    first.resize(round_up(std::ssize(first), instruction_terms));
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(bfloat16)

BOOST_AUTO_TEST_CASE(rounding_is_to_the_nearest_with_ties_to_even) {
    const auto rounded = [](float value) { return float{Bfloat16::nearest(value)}; };
    BOOST_TEST(rounded(1 + 0x1p-8F) == 1);
    BOOST_TEST(rounded(1 + 0x1p-8F + 0x1p-23F) == 1 + 0x1p-7F);
    BOOST_TEST(rounded(1 + 0x3p-8F) == 1 + 0x1p-6F);
    BOOST_TEST(rounded(0x1p-133F) == 0x1p-133F);
    BOOST_TEST(std::signbit(rounded(-0x1p-134F)));
    BOOST_TEST(rounded(0x1.ffp127F) == INFINITY);
    BOOST_TEST(Bfloat16::nearest(std::bit_cast<float>(0xFF800001U)).bits == 0x7FFF);
}

BOOST_AUTO_TEST_CASE(terms_keep_25_bits_below_the_largest_exponent) {
    // The ones cancel, so the result is what survives beside them.
    BOOST_TEST(by_backends({{1, 1}, {-1, 1}, {0x1p-25F, 1}}) == 0x1p-25F);
    BOOST_TEST(by_backends({{1, 1}, {-1, 1}, {0x1p-26F, 1}, {0x1p-26F, 1}}) == 0);
    BOOST_TEST(by_backends({{1, 1}, {-1, 1}, {-0x1.fp-25F, 1}}) == -0x1p-25F);
    // 1.5 * 1.5 is above 2, but its exponent is that of its factors.
    BOOST_TEST(by_backends({{1.5F, 1.5F}, {-1.5F, 1.5F}, {0x1p-25F, 1}}) == 0x1p-25F);
    // A zero has no exponent, however large the other factor is.
    BOOST_TEST(by_backends({{0, 0x1p90F}, {0x1p-40F, 1}}) == 0x1p-40F);
}

BOOST_AUTO_TEST_CASE(a_sum_is_cut_towards_zero_and_only_once) {
    BOOST_TEST(by_backends({{1, 1}, {0x3p-25F, 1}}) == 1);
    BOOST_TEST(by_backends({{-1, 1}, {-0x3p-25F, 1}}) == -1);
    BOOST_TEST(by_backends({{1, 1}, {0x1p-24F, 1}, {0x1p-24F, 1}}) == 1 + 0x1p-23F);
    // In separate instructions, each of those is lost.
    BOOST_TEST(by_backends(joined({{1, 1}, {0x1p-24F, 1}}, {{0x1p-24F, 1}})) == 1);
    BOOST_TEST(!std::signbit(by_backends({{-1, 1}, {1, 1}})));
}

BOOST_AUTO_TEST_CASE(seventeen_large_terms_do_not_overflow) {
    constexpr float large = 0x1.fep0F;
    const Pairs pairs = joined({{large, 1}}, Pairs(16, {large, large}));
    BOOST_TEST(by_backends(pairs) == large + 16 * large * large);
}

BOOST_AUTO_TEST_CASE(subnormal_numbers_count_and_extremes_follow_ieee) {
    BOOST_TEST(by_backends({{0x1p-133F, 0x1p100F}}) == 0x1p-33F);
    BOOST_TEST(by_backends({{0x1p-70F, 0x1.8p-79F}}) == 0x1p-149F);
    BOOST_TEST(by_backends(joined({{0x1p-70F, 0x1p-70F}}, {{0, 1}})) == 0x1p-140F);
    BOOST_TEST(by_backends({{0x1p100F, 0x1p100F}, {-0x1p100F, 0x1p100F}}) == 0);
    BOOST_TEST(by_backends({{0x1p100F, -0x1p28F}}) == -INFINITY);
    BOOST_TEST(by_backends({{INFINITY, 1}, {-0x1p100F, 0x1p100F}}) == INFINITY);
    BOOST_TEST(std::isnan(by_backends({{INFINITY, 0}})));
    BOOST_TEST(std::isnan(by_backends({{INFINITY, 1}, {1, -INFINITY}})));
    BOOST_TEST(std::isnan(by_instruction(NAN, {{1, 1}})));
    BOOST_TEST(by_instruction(0x1.fffffep127F, {{0x1p100F, 15}}) == 0x1.fffffep127F);
}

BOOST_AUTO_TEST_CASE(the_power_of_two_is_near_and_exact_at_whole_numbers) {
    for (int i = 0; i <= 6000; ++i) {
        const float x = static_cast<float>(-i) / 100;
        BOOST_REQUIRE(std::abs(rough_power_of_two(x) / std::exp2(double{x}) - 1) < 1.1e-4);
        if (i % 100 == 0) BOOST_REQUIRE(rough_power_of_two(x) == std::ldexp(1.0F, -i / 100));
    }
    BOOST_TEST(rough_power_of_two(-61) == 0);
    BOOST_TEST(rough_power_of_two(-INFINITY) == 0);
    BOOST_TEST(std::isnan(rough_power_of_two(NAN)));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
