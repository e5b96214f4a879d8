#include "tests/support/check.hpp"
#include "tests/support/layer_checks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(graphs)

BOOST_AUTO_TEST_CASE(a_residual_block_with_three_readers_of_one_layer) {
    check_on_images(
        "{ type = 'conv', name = 'a', filters = 5, kernel = 3, padding = 1, bias = false },"
        "{ type = 'batch_norm', name = 'b', activation = 'silu', bias = false },"
        "{ type = 'max_pool', name = 'c', inputs = 'layer1', kernel = 3, stride = 1, padding = 1 },"
        "{ type = 'add', inputs = ['b', 'layer1', 'c'], activation = 'elu' }");
}

BOOST_AUTO_TEST_CASE(later_layers_read_the_input_too) {
    check_on_images(
        "{ type = 'avg_pool', name = 'a', inputs = 'input', kernel = 2, stride = 1 },"
        "{ type = 'concat', inputs = ['a', 'layer1', 'a'], activation = 'sin' }");
    check_on_vectors(
        "{ type = 'dense', name = 'a', size = 5, bias = false, init_std = 0.3, input_grain = 4 },"
        "{ type = 'multiply', name = 'b', inputs = ['input', 'a', 'a'], activation = 'softplus' },"
        "{ type = 'concat', inputs = ['input', 'b', 'layer1'] }");
}

BOOST_AUTO_TEST_CASE(gates_on_vectors_of_different_splits) {
    check_on_vectors(
        "{ type = 'dense', name = 'a', size = 19, grain = 4, activation = 'gelu' },"
        "{ type = 'group_norm', name = 'b', inputs = 'layer1', groups = 1 },"
        "{ type = 'multiply', inputs = ['a', 'b'], activation = 'leaky_relu', slope = -0.5 },"
        "{ type = 'rms_norm' }, { type = 'scale', factor = 0.5, offset = 1 }");
}

BOOST_AUTO_TEST_CASE(a_u_net) {
    check_on_images(
        "{ type = 'conv', filters = 4, kernel = [2, 1], stride = [2, 1], activation = 'tanh' },"
        "{ type = 'conv_transpose', name = 'up', filters = 3, kernel = [2, 1], stride = [2, 1] },"
        "{ type = 'concat', inputs = ['up', 'layer1'] }, { type = 'group_norm', groups = 2 },"
        "{ type = 'global_avg_pool' }, { type = 'batch_norm' }");
}

BOOST_AUTO_TEST_CASE(reshapes_between_vectors_and_images) {
    check_on_images(
        "{ type = 'reshape', shape = -1 }, { type = 'reshape', shape = [2, 5, 3, 5] },"
        "{ type = 'conv', filters = 2, kernel = 2 }");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(windows)

BOOST_AUTO_TEST_CASE(dilation_groups_and_same_padding) {
    check_on_images(
        "{ type = 'conv', filters = 4, kernel = [2, 3], dilation = [3, 2], padding = 'same' }");
    check_on_images(
        "{ type = 'conv', filters = 9, kernel = 3, dilation = 2, stride = [2, 3], padding = 2 }");
    check_on_images("{ type = 'conv', filters = 5, kernel = 3, groups = 5, padding = 1 }");
    check_on_signals(
        "{ type = 'conv', filters = 9, kernel = 4, groups = 3, stride = 2, grain = 2 }");
    check_on_volumes(
        "{ type = 'conv', filters = 9, kernel = [3, 2, 3], stride = [2, 1, 2], padding = [3, 0, 1] "
        "}");
}

BOOST_AUTO_TEST_CASE(circular_padding_whether_or_not_the_stride_divides_the_size) {
    const std::string conv = "{ type = 'conv', padding_mode = 'circular', ";
    check_on_images(conv + "filters = 9, kernel = 3, padding = 1 }");
    check_on_images(conv +
                    "filters = 5, groups = 5, kernel = 3, padding = [5, 2], stride = [4, 2] }");
    check_on_signals(conv + "filters = 3, kernel = 4, padding = 'same', dilation = 3 }");
    check_on_volumes(conv + "filters = 3, kernel = 3, padding = 1, stride = 2 }");
}

BOOST_AUTO_TEST_CASE(transposed_convolutions) {
    const std::string conv = "{ type = 'conv_transpose', ";
    check_on_images(conv +
                    "filters = 3, kernel = 3, stride = 2, padding = 1, output_padding = 1 }");
    check_on_images("{ type = 'conv', filters = 9, kernel = 3 }," + conv +
                    "filters = 2, kernel = 1, stride = 3, bias = false }");
    check_on_signals(conv + "filters = 4, groups = 2, kernel = 3, dilation = 2, stride = 2 }");
    check_on_volumes(conv + "filters = 2, kernel = 2, stride = [2, 1, 2], padding = [1, 0, 0] }");
}

BOOST_AUTO_TEST_CASE(pools_and_upsampling_on_any_axes) {
    check_on_signals(
        "{ type = 'max_pool', kernel = 3, stride = 2, padding = 1 }, { type = 'upsample', scale = "
        "3, mode = 'linear' }");
    check_on_volumes(
        "{ type = 'max_pool', kernel = 2, stride = 1, padding = 1 }, { type = 'avg_pool', kernel = "
        "[3, 2, 2] }, { type = 'upsample' }");
    check_on_images("{ type = 'upsample', scale = [2, 3], mode = 'linear', align_corners = true }");
}

BOOST_AUTO_TEST_CASE(norms_on_any_axes) {
    check_on_images(
        "{ type = 'group_norm', groups = 5, affine = false }, { type = 'layer_norm', affine = "
        "false }, { type = 'batch_norm', affine = false }");
    check_on_signals(
        "{ type = 'group_norm', groups = 2, bias = false }, { type = 'layer_norm', bias = false }");
    check_on_volumes(
        "{ type = 'batch_norm' }, { type = 'dropout' }, { type = 'rms_norm' }, { type = "
        "'global_avg_pool' }");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
