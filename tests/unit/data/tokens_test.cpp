#include "data/tokens.hpp"

#include "tests/support/data_files.hpp"

namespace ganglion::testing {
namespace {

/// Two samples of four tokens.
Dataset with_token_targets(Floats targets) {
    return {2, {3, 1, 4, 1, 5, 9, 2, 6}, std::move(targets)};
}

const ModelInterface token_model{.input = 4, .output = 16, .positions = 4, .vocabulary = 16};

}  // namespace

BOOST_AUTO_TEST_SUITE(token_data)

BOOST_AUTO_TEST_CASE(next_token_targets_are_recognised) {
    const Arrays windows = windows_of(hold("tokens", {9}, Floats(9, 1)), {.model = token_model});
    BOOST_TEST(predicts_next_tokens({windows.inputs, windows.targets}));
    BOOST_TEST(predicts_next_tokens(with_token_targets({1, 4, 1, 7, 9, 2, 6, 0})));
    BOOST_TEST(predicts_next_tokens(with_token_targets({-100, 4, 1, 7, 9, 2, -100, -100})));
    BOOST_TEST(predicts_next_tokens(with_token_targets({0, 4, 1, 7, 9, 2, 0, 0}), 0));
    BOOST_TEST(!predicts_next_tokens(with_token_targets({1, 4, 1, 7, 9, 2, 5, 0})));
    BOOST_TEST(!predicts_next_tokens(with_token_targets(Floats(8, -100))));
    BOOST_TEST(!predicts_next_tokens(with_token_targets({1, 9})));
    BOOST_TEST(!predicts_next_tokens(with_token_targets({})));
}

BOOST_AUTO_TEST_CASE(targets_that_equal_the_inputs_are_refused) {
    for (const Floats& targets :
         {Floats{3, 1, 4, 1, 5, 9, 2, 6}, Floats{-100, 1, 4, 1, 5, 9, -100, -100}}) {
        BOOST_TEST(fails_with([&] { check_targets(with_token_targets(targets), token_model); },
                              "the targets equal the inputs"));
    }
    BOOST_CHECK_NO_THROW(check_targets(with_token_targets({3, 1, 4, 1, 5, 9, 2, 7}), token_model));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
