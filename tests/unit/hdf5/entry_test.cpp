#include "hdf5/entry.hpp"

#include "tests/support/check.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(entries)

BOOST_AUTO_TEST_CASE(the_digests_of_any_two_halves_add_up) {
    const std::vector<Index> shape{3, 4, 5};
    const std::vector<float> values = Draws(0).reals(60);
    for (std::size_t axis = 0; axis < 3; ++axis) {
        std::array<std::vector<float>, 2> halves;
        for (Index i = 0; i < 60; ++i)
            halves[std::array{i / 20, i / 5 % 4, i % 5}[axis] < 2 ? 0 : 1].push_back(values[i]);
        Slab low{{0, 0, 0}, shape};
        Slab high = low;
        high.start[axis] = low.count[axis] = 2;
        high.count[axis] -= 2;
        BOOST_TEST(slab_digest(Element::float32, shape, low, halves[0].data()) +
                       slab_digest(Element::float32, shape, high, halves[1].data()) ==
                   digest_of<float>(values));
    }
}

BOOST_AUTO_TEST_CASE(pieces_are_small_and_consecutive_even_when_a_row_is_huge) {
    for (const auto& shape :
         {std::vector<Index>{5000, 1, 777}, std::vector<Index>{2, 3, 1500000}}) {
        Index done = 0;
        for (const Slab& piece : pieces_of(shape, {0, shape[0]})) {
            BOOST_TEST((piece.start[0] * shape[1] + piece.start[1]) * shape[2] + piece.start[2] ==
                       done);
            BOOST_TEST(piece.size() <= 1 << 19);
            done += piece.size();
        }
        BOOST_TEST(done == product(shape));
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
