#include "base/digest.hpp"

#include <limits>
#include <vector>

#include <boost/test/unit_test.hpp>

using namespace ganglion;

BOOST_AUTO_TEST_SUITE(digests)

BOOST_AUTO_TEST_CASE(parts_add_up_and_order_matters) {
    const std::vector<float> values{1, 2, 3, 4, 5};
    const std::span all(values);
    BOOST_TEST(digest_of(all.first(2)) + digest_of(all.subspan(2), 2) == digest_of(all));
    BOOST_TEST(digest_of<float>(std::vector<float>{2, 1, 3, 4, 5}) != digest_of(all));
}

BOOST_AUTO_TEST_CASE(all_nans_are_one_value_and_the_zeros_are_two) {
    constexpr float nan = std::numeric_limits<float>::quiet_NaN();
    BOOST_TEST(bits_of(nan) == bits_of(-nan));
    BOOST_TEST(bits_of(0.0F) != bits_of(-0.0F));
}

// Stored files depend on this value, which is SplitMix64's first output from the seed 0.
BOOST_AUTO_TEST_CASE(the_hash_is_fixed) {
    BOOST_TEST(format_digest(element_hash(0, 0)) == "e220a8397b1dcdaf");
    BOOST_TEST(format_digest(1) == "0000000000000001");
}

BOOST_AUTO_TEST_SUITE_END()
