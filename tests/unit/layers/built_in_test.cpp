#include "job/layer_registry.hpp"
#include "tests/support/check.hpp"
#include "tests/support/layer_checks.hpp"

namespace ganglion::testing {

BOOST_AUTO_TEST_SUITE(built_in_layers)

/// A new type is covered here as soon as it is registered. Its required keys are set to 3, or to
/// values that fit the input. A type that joins inputs gets the same one twice.
BOOST_AUTO_TEST_CASE(every_registered_type_keeps_the_promises) {
    const std::vector<std::string_view> types = layer_type_names();
    BOOST_TEST(!types.empty());
    for (std::size_t type = 0; type < types.size(); ++type) {
        std::string table = "{ type = '" + std::string(types[type]) + "'";
        const std::unique_ptr<LayerType> layer = make_layer(type);
        for (const LayerKey& key : layer->keys()) {
            const char* value = key.name == "groups" ? "5" : key.name == "shape" ? "[3, -1]" : "3";
            if (types[type] == "qk_norm")
                value = "2";  // heads, whose queries, keys and values fill the input
            if (key.required) table += ", " + key.name + " = " + value;
        }
        if (layer->joins_inputs()) table += ", inputs = ['layer1', 'layer1']";
        // An embedding can only come first, as it does in every check on sequences.
        if (types[type] == "embedding") continue;
        // The settings of these must fit their place in a model, so they have tests of their own.
        if (types[type] == "learned" || types[type] == "rearrange" || types[type] == "patches" ||
            types[type] == "sequence_pool")
            continue;
        const bool needs_sequence = layer->reads_tokens() || types[type] == "attention" ||
                                    types[type] == "lstm" || types[type] == "gru" ||
                                    types[type] == "qk_norm";
        const auto check = needs_sequence ? check_on_sequences : check_on_images;
        check(table + " }");
        check(table + ", activation = 'gelu_tanh' }");
    }
}

BOOST_AUTO_TEST_CASE(dense_with_many_leaves_and_with_ghosts) {
    check_on_vectors("{ type = 'dense', size = 32, grain = 2, activation = 'sigmoid' }");
    check_on_vectors("{ type = 'dense', size = 21, input_grain = 3, activation = 'gelu_tanh' }");
    for (const std::string ghosts : {"blocks = 1", "blocks = 4, halo = 0", "blocks = 5, halo = 3"})
        check_on_vectors("{ type = 'dense', size = 11, connectivity = 'ghost', " + ghosts + " }");
}

BOOST_AUTO_TEST_CASE(conv_with_strides_and_padding) {
    check_on_images("{ type = 'conv', filters = 8, kernel = [3, 2], stride = 2, padding = 2 }");
    check_on_images("{ type = 'conv', filters = 3, kernel = 1, stride = 3 }");
    // These share the buffers of their padded tensors.
    const std::string padded = "{ type = 'conv', filters = 5, kernel = 3, padding = 1 }";
    check_on_images(padded + ", " + padded + ", " + padded);
}

BOOST_AUTO_TEST_CASE(pools_with_overlap_gaps_and_padding) {
    check_on_images("{ type = 'max_pool', kernel = 3, stride = 2, padding = 1 }");
    check_on_images("{ type = 'max_pool', kernel = 1, stride = 3 }");
    check_on_images("{ type = 'avg_pool', kernel = [2, 3], stride = 1, padding = 1 }");
}

BOOST_AUTO_TEST_CASE(norms_and_dropout_on_vectors) {
    check_on_vectors("{ type = 'layer_norm', grain = 3 }");
    check_on_vectors("{ type = 'batch_norm' }");
    check_on_vectors("{ type = 'dropout', rate = 0.3 }");
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
