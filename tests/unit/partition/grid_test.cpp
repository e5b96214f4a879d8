#include "partition/placement.hpp"
#include "tests/support/check.hpp"

namespace ganglion::testing {
namespace {

const Model large = Model(2048)
                        .add(Dense{.size = 32768})
                        .add(Dense{.size = 8192})
                        .add(Dense{.size = 4096})
                        .add(Dense{.size = 2048});

Placement placed_with(const Model& model, int ranks, std::optional<DenseSplit> split) {
    return place(resolve(model, ranks), ranks, {.dense_split = split});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(grids)

BOOST_AUTO_TEST_CASE(the_blocks_tile_the_weights_on_any_rank_count) {
    for (const int ranks : {1, 2, 3, 5, 7, 13, 97, 1021, 1024, 1025}) {
        for (const LayerPlacement& layer : placed_with(large, ranks, DenseSplit::grid).layers) {
            const Grid& grid = layer.grid;
            Index weights = 0;
            for (int rank = 0; rank < ranks; ++rank) {
                weights += grid.neurons_of(rank).size() * grid.inputs_of(rank).size();
                BOOST_REQUIRE(grid.inputs_of(rank).begin % input_leaf == 0);
            }
            BOOST_TEST(weights == grid.rows.total() * grid.columns.total());
            BOOST_TEST(grid.busy_ranks() <= ranks);
        }
    }
}

BOOST_AUTO_TEST_CASE(vectors_are_split_by_neurons_unless_the_job_says_otherwise) {
    for (const LayerPlacement& layer : placed_with(large, 64, {}).layers)
        BOOST_TEST(!layer.grid.splits_inputs());
    for (const LayerPlacement& layer : placed_with(large, 2, DenseSplit::grid).layers)
        BOOST_TEST(layer.grid.splits_inputs());
}

BOOST_AUTO_TEST_CASE(on_two_ranks_every_other_layer_reads_its_inputs_where_they_lie) {
    const Placement placement = placed_with(large, 2, DenseSplit::automatic);
    BOOST_TEST(placement.layers[1].input().edge.copies.moves_nothing);
    BOOST_TEST(placement.layers[3].input().edge.copies.moves_nothing);
}

BOOST_AUTO_TEST_CASE(consecutive_ranks_hold_a_square_patch) {
    const Grid grid(split_evenly(800, 8), split_evenly(800, 8));
    for (int rank = 0; rank < 16; ++rank)
        BOOST_TEST((grid.neurons_of(rank).end <= 400 && grid.inputs_of(rank).end <= 400));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
