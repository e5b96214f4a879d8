#include "tests/support/adjoint_check.hpp"
#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(edges)

BOOST_AUTO_TEST_CASE(each_edge_has_its_adjoint_with_and_without_a_butterfly) {
    const Dense ghost{.size = 19, .connectivity = Connectivity::ghost, .blocks = 9, .halo = 4};
    for (const Dense& reader : {Dense{.size = 64, .grain = 2}, Dense{.size = 13}, ghost}) {
        const Model model = Model({2, 3, 4}).add(Conv{.filters = 3, .kernel = 1}).add(reader);
        for (const int ranks : {1, 2, 3, 5, 8, 17}) {
            const auto [forward, backward] = on_ranks(ranks, [&](const Context& context) {
                return adjoint_products(context.communicator(), model, 20);
            })[0];
            BOOST_TEST((forward != 0 && forward == backward), ranks << " ranks");
        }
    }
}

BOOST_AUTO_TEST_CASE(any_number_of_replicas_add_in_tree_order) {
    for (const int ranks : {2, 3, 5, 7, 8, 11, 13, 24}) {
        for (const Index count : {1, 9, 50}) {
            const auto wrong = on_ranks(ranks, [&](const Context& context) {
                const Communicator& all = context.communicator();
                return all.sum(Index{replicas_add_in_tree_order(all, count) ? 0 : 1});
            });
            BOOST_TEST(wrong[0] == 0, ranks << " ranks");
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
