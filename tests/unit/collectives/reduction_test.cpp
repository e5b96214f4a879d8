#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(derived_reduction)

BOOST_AUTO_TEST_CASE(backward_leaves_the_callers_tape_as_it_was) {
    using Tracked = math::Tracked<double>;
    Tracked::restart();
    const Tracked x = 3.0;
    const Tracked square = x * x;

    const Context context(one_rank_transport());
    Reduction<double, Product, Form::derived> product(ReductionTree(context.communicator(), 2));
    std::vector gradient{0.0, 0.0};
    product.forward(std::vector{5.0, 7.0});
    product.backward(std::vector{1.0}, gradient);
    BOOST_TEST(gradient == (std::vector{7.0, 5.0}));

    const Tracked cube = square * x;
    cube.gradient() = 1;
    Tracked::sweep();
    BOOST_TEST(cube.value() == 27);
    BOOST_TEST(x.gradient() == 27);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
