// The layers that encoders, mobile networks and recurrent networks need, and models with several
// ends.

#include "tests/support/layer_checks.hpp"

#include <boost/test/unit_test.hpp>
#include <ganglion/job.hpp>

namespace ganglion::testing {
namespace {

void check_whole_model(const std::string& model) {
    check_layers(parse_job(model + "\ndata.synthetic = 7\nrun.threads = 1\n[train]\nloss = "
                                   "'mse'\nlr = 0.05\nbatch = 7\nsample_grain = 2",
                           "ends.toml"));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(imported_models)

BOOST_AUTO_TEST_CASE(hard_activations_and_units_of_dropout) {
    check_on_images(
        "{ type = 'dropout', unit = 'channel', rate = 0.3, activation = 'hard_swish' }, "
        "{ type = 'dropout', unit = 'sample', rate = 0.3, activation = 'relu6' }, "
        "{ type = 'activation', activation = 'hard_sigmoid' }");
    check_on_sequences("{ type = 'dropout', unit = 'sample', rate = 0.3 }");
}

BOOST_AUTO_TEST_CASE(borders) {
    check_on_images(
        "{ type = 'pad', before = [2, 0], after = [1, 3], mode = 'reflect' }, "
        "{ type = 'pad', before = 1, mode = 'replicate' }");
}

BOOST_AUTO_TEST_CASE(slices_permutations_and_sums) {
    // Its input is [5, 6, 5].
    check_on_images(
        "{ type = 'rearrange', sizes = [5, 3, 2, 6], strides = [1, 30, 0, 5], offset = 30, summed "
        "= 1 }");
    check_on_sequences(
        "{ type = 'rearrange', sizes = [5, 4], strides = [12, 2], offset = 3, sequence = true }");
    check_on_sequences("{ type = 'rearrange', sizes = [12, 5], strides = [1, 12] }");
}

BOOST_AUTO_TEST_CASE(patches_attend_and_are_pooled) {
    check_on_images(
        "{ type = 'pad', before = 0, after = [0, 1] }, { type = 'patches', size = 2 }, { type = "
        "'dense', size = 8, init_std = 0.5 }, "
        "{ type = 'attention', heads = 2, causal = false }, { type = 'sequence_pool', mode = "
        "'mean' }");
    check_on_sequences("{ type = 'sequence_pool', mode = 'first' }");
}

BOOST_AUTO_TEST_CASE(a_learned_scale) {
    check_on_vectors(
        "{ name = 'scale', type = 'learned', shape = [19], value = 0.5 }, { type = 'multiply', "
        "inputs = ['layer1', 'scale'] }");
}

BOOST_AUTO_TEST_CASE(recurrences_in_both_directions) {
    check_on_sequences(
        "{ type = 'lstm', size = 7, reverse = true, grain = 2 }, { type = 'gru', size = 9, grain = "
        "1 }, { type = 'sequence_pool', mode = 'last' }");
}

BOOST_AUTO_TEST_CASE(a_decoder_attends_to_an_encoder) {
    check_whole_model(R"(model.inputs = { source = 7, target = 4 }
layer = [
  { name = 'memory', type = 'embedding', inputs = ['source'], vocabulary = 9, size = 8 },
  { name = 'words', type = 'embedding', inputs = ['target'], vocabulary = 6, size = 12 },
  { type = 'attention', inputs = ['words', 'memory'], heads = 3, causal = false },
  { type = 'dense', size = 3 }])");
}

BOOST_AUTO_TEST_CASE(two_inputs_and_three_outputs) {
    check_whole_model(R"(model.inputs = { image = [2, 5, 4], table = 3 }
model.outputs = { kind = { loss = 'cross_entropy', weight = 0.5 }, mask = { loss = 'bce' }, size = { weight = 2 } }
layer = [
  { name = 'seen', type = 'conv', inputs = ['image'], filters = 4, kernel = 2, activation = 'tanh' },
  { name = 'mask', type = 'conv', filters = 1, kernel = 1 },
  { name = 'pooled', type = 'global_avg_pool', inputs = ['seen'] },
  { name = 'both', type = 'concat', inputs = ['pooled', 'table'] },
  { name = 'kind', type = 'dense', size = 5 },
  { name = 'size', type = 'dense', inputs = ['both'], size = 2 }])");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
