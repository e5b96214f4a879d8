#include "tests/support/thread_ranks.hpp"

namespace ganglion::testing {
namespace {

/// The first loss on blank images, every pixel of which has the target 1.
float loss_on_blank_images(LossKind loss, Index filters, Index shift) {
    Context context(one_rank_transport());
    Network network(context, Model({1, 4, 4}).add(Conv{.filters = filters, .kernel = 1}));
    const Dataset data(8, std::vector(Index{8} * 16, 0.0F), std::vector(Index{8} * 16, 1.0F));
    return Trainer(network, {.loss = loss, .augment = {.shift = shift}}).step(data);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(augmentation)

BOOST_AUTO_TEST_CASE(the_border_of_a_shift_teaches_no_class_that_the_image_lacks) {
    for (const auto& [loss, filters] : {std::pair{LossKind::cross_entropy, 2}, {LossKind::bce, 1}})
        BOOST_CHECK_CLOSE(loss_on_blank_images(loss, filters, 2),
                          loss_on_blank_images(loss, filters, 0), 1e-3);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
