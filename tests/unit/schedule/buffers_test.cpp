#include "schedule/buffers.hpp"

#include "tests/support/check.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(buffers)

BOOST_AUTO_TEST_CASE(tensors_share_a_buffer_only_where_they_may) {
    Draws draws(1);
    std::vector<TensorPlan> tensors(300);
    for (TensorPlan& tensor : tensors) {
        tensor.boxes = {Box{{0, draws.between(0, 5)}}};
        tensor.sharing = static_cast<Sharing>(draws.between(0, 3));
        if (tensor.sharing == Sharing::gradient) tensor.shapes = {draws.between(1, 2)};
        tensor.lifetime = Range{0, draws.between(0, 9)}.shifted(draws.between(0, 100));
    }
    const std::vector<BufferPlan> buffers = share_buffers(tensors);
    std::erase_if(tensors, [](const TensorPlan& tensor) { return !needs_buffer(tensor); });
    BOOST_TEST(2 * buffers.size() < tensors.size());
    for (const TensorPlan& a : tensors) {
        BOOST_REQUIRE(buffers.at(a.buffer).floats >= a.floats());
        BOOST_REQUIRE(buffers[a.buffer].sharing == a.sharing);
        for (const TensorPlan& b : tensors) {
            if (&a == &b || a.buffer != b.buffer) continue;
            BOOST_REQUIRE(intersect(a.lifetime, b.lifetime).empty());
            BOOST_REQUIRE(a.sharing == Sharing::any ||
                          (a.sharing == Sharing::same_boxes && a.boxes == b.boxes) ||
                          (a.sharing == Sharing::gradient && a.shapes == b.shapes));
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
