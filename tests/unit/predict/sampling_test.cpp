#include "predict/sampling.hpp"

#include "tests/support/check.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(sampling)

BOOST_AUTO_TEST_CASE(tokens_come_as_often_as_their_probabilities_say) {
    const std::vector<float> logits{0, std::log(4.0F), std::log(9.0F), std::log(9.0F)};
    const auto check = [&](const GenerateOptions& options, std::array<double, 4> expected) {
        std::array<double, 4> shares{};
        for (Index turn = 0; turn < 20000; ++turn)
            shares.at(sample_token(logits, options, turn)) += 5e-5;
        for (std::size_t i = 0; i < shares.size(); ++i)
            BOOST_TEST(std::abs(shares[i] - expected[i]) <= (expected[i] == 0 ? 0 : 0.01));
    };
    check({.temperature = 0}, {0, 0, 1, 0});
    check({.top_k = 1}, {0, 0, 1, 0});
    check({.temperature = 2}, {1.0 / 9, 2.0 / 9, 3.0 / 9, 3.0 / 9});
    check({.top_k = 3, .seed = 5}, {0, 4.0 / 22, 9.0 / 22, 9.0 / 22});
    check({.top_p = 0.3}, {0, 0, 1, 0});
    check({.top_p = 0.75}, {0, 0, 0.5, 0.5});
    check({.top_p = 0.8}, {0, 4.0 / 22, 9.0 / 22, 9.0 / 22});
    check({.top_k = 3, .top_p = 0.8}, {0, 0, 0.5, 0.5});  // of what top_k has left
    BOOST_CHECK_THROW(sample_token(std::vector{1.0F, NAN}, {}, 0), RunError);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
