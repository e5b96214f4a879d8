#include <bit>
#include <set>

#include "partition/ghost_windows.hpp"
#include "partition/placement.hpp"
#include "partition/tree.hpp"
#include "tests/support/check.hpp"

using namespace ganglion;
using namespace ganglion::testing;

namespace {

/// The tree, straight from its definition.
float defined_sum(std::span<const float> leaves) {
    if (leaves.size() == 1) return leaves[0];
    const std::size_t left = std::bit_floor(leaves.size() - 1);
    return defined_sum(leaves.first(left)) + defined_sum(leaves.subspan(left));
}

std::vector<Index> listed_features(const Boxes& boxes, Shape shape) {
    std::vector<Index> features;
    for (const Box& box : boxes) {
        for (const Index channel : indices_of({box.channels})) {
            for (const Index row : indices_of({box.rows})) {
                for (const Index column : indices_of({box.columns})) {
                    features.push_back((channel * shape.rows + row) * shape.columns + column);
                }
            }
        }
    }
    return features;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(partition)

BOOST_AUTO_TEST_CASE(the_counter_is_the_defined_tree) {
    Draws draws(1);
    for (Index count = 1; count < 200; ++count) {
        const auto leaves = draws.reals(count);
        BOOST_CHECK(ordered_sum(count, 1, [&](float, Index i) { return leaves[i]; }) ==
                    defined_sum(leaves));
    }
    BOOST_CHECK(!std::signbit(ordered_sum(2, 1, [](float, Index) { return -0.0F; })));
}

BOOST_AUTO_TEST_CASE(subtrees_of_any_rank_count_finish_to_the_serial_sum) {
    Draws draws(2);
    for (int ranks = 1; ranks <= 1025; ++ranks) {
        const Index total = draws.between(1, 3000);
        const auto leaves = draws.reals(total);
        const Split split =
            ranks % 2 == 0 ? split_evenly(total, ranks) : split_leaves(total, 1, ranks);
        std::vector<Range> nodes;
        std::vector<float> sums;
        for (int rank = 0; rank < ranks; ++rank) {
            for (const Range node : subtrees(split.of(rank), total)) {
                nodes.push_back(node);
                sums.push_back(defined_sum(std::span(leaves).subspan(node.begin, node.size())));
            }
        }
        const MergePlan plan = plan_merges(nodes, total);
        for (const Merge merge : plan.merges) sums[merge.left] += sums[merge.right];
        BOOST_REQUIRE(plan.remaining == std::vector<std::size_t>{0});
        BOOST_REQUIRE(sums[0] == defined_sum(leaves));
    }
}

BOOST_AUTO_TEST_CASE(ranks_own_whole_leaves_in_balance) {
    Draws draws(3);
    for (int ranks = 1; ranks <= 1025; ++ranks) {
        const Index items = draws.between(1, ranks % 3 == 0 ? 40 : 40000);
        const Index grain = draws.between(1, 40);
        const Split split = split_leaves(items, grain, ranks);
        BOOST_REQUIRE(split.starts.front() == 0 && split.total() == items &&
                      split.ranks() == ranks);
        BOOST_REQUIRE(std::is_sorted(split.starts.begin(), split.starts.end()));
        for (const Index start : split.starts) BOOST_REQUIRE(start % grain == 0 || start == items);
        BOOST_REQUIRE(100 * split.heaviest() <=
                      104 * grain * divide_up(divide_up(items, grain), ranks));
        const Index item = draws.between(0, items - 1);
        BOOST_REQUIRE(split.of(split.owner(item)).contains(item));
        BOOST_REQUIRE(divide_up(items, grain_for_ranks(items, ranks)) >=
                      std::min<Index>(items, ranks));
    }
}

BOOST_AUTO_TEST_CASE(an_aligned_cut_may_idle_a_rank) {
    const Split split = split_leaves(32768, 32, 33);
    BOOST_CHECK_EQUAL(split.busy_ranks(), 32);
    for (int rank = 0; rank < 32; ++rank) {
        BOOST_CHECK_EQUAL(subtrees(leaves_of(split.of(rank), 32), 1024).size(), 1);
    }
}

BOOST_AUTO_TEST_CASE(boxes_hold_a_run_of_features_in_order) {
    const Shape shape(3, 4, 5);
    for (Index begin = 0; begin < 60; ++begin) {
        for (Index end = begin; end <= 60; ++end) {
            const Boxes boxes = boxes_of(Range{begin, end}, shape);
            BOOST_REQUIRE(boxes.size() <= 5);
            BOOST_REQUIRE(listed_features(boxes, shape) == indices_of({{begin, end}}));
        }
    }
}

BOOST_AUTO_TEST_CASE(a_window_is_a_block_and_its_halos_each_input_once) {
    Draws draws(4);
    for (int trial = 0; trial < 300; ++trial) {
        GhostWindows windows{draws.between(1, 30), draws.between(1, 30), 1, draws.between(0, 12)};
        windows.blocks = draws.between(1, std::min(windows.neurons, windows.inputs));
        Index widest = 0;
        for (Index block = 0; block < windows.blocks; ++block) {
            const Range core = even_part(windows.inputs, windows.blocks, block);
            std::set<Index> seen;
            for (Index i = core.begin - windows.halo; i < core.end + windows.halo; ++i) {
                seen.insert((i + 12 * windows.inputs) % windows.inputs);
            }
            const std::vector<Index> expected(seen.begin(), seen.end());
            BOOST_REQUIRE(indices_of(windows.window(block)) == expected);
            std::vector<Index> parts = indices_of({core});
            for (const Index i : windows.top_ghosts({block, block + 1})) parts.push_back(i);
            for (const Index i : windows.bottom_ghosts({block, block + 1})) parts.push_back(i);
            std::sort(parts.begin(), parts.end());
            BOOST_REQUIRE(parts == expected);
            for (const Index neuron : indices_of({windows.neurons_of(block)})) {
                BOOST_REQUIRE(windows.block_of(neuron) == block);
            }
            widest = std::max(widest, std::ssize(seen));
        }
        BOOST_REQUIRE(windows.widest() == widest);
    }
}

BOOST_AUTO_TEST_CASE(senders_and_receivers_plan_the_same_messages) {
    const Model model =
        Model(9)
            .add(Dense{.size = 2100})
            .add(Dense{.size = 1500, .grain = 1})
            .add(
                Dense{.size = 1300, .connectivity = Connectivity::ghost, .blocks = 70, .halo = 30});
    for (const int ranks : {1, 2, 7, 33, 1025}) {
        const Placement placement = place(resolve(model, ranks), ranks);
        for (const std::size_t position : {1, 2}) {
            const LayerPlacement& layer = placement.layers[position];
            const Layout& before = placement.layers[position - 1].writes;
            for (const auto& [from, to] : {std::pair{terms_of(before), layer.input().reads},
                                           std::pair{layer.input().terms, before}}) {
                // For each pair of ranks, an order-sensitive hash of its messages.
                std::vector<std::uint64_t> sent(static_cast<std::size_t>(ranks) * ranks);
                auto received = sent;
                const auto record = [](std::uint64_t& hash, const Transfer& transfer) {
                    hash = ((hash * 31 + transfer.term) * 31 + transfer.box.channels.begin) * 31 +
                           transfer.box.size();
                };
                for (int rank = 0; rank < ranks; ++rank) {
                    const TransferPlan plan = plan_transfers(from, to, rank);
                    Index arriving = 0;
                    for (const Transfer& t : plan.sends) record(sent[rank * ranks + t.peer], t);
                    for (const Transfer& t : plan.receives) {
                        if (t.peer != rank) record(received[t.peer * ranks + rank], t);
                        arriving += t.box.size();
                    }
                    if (from.join == Terms::Join::copy)
                        BOOST_REQUIRE(arriving == size_of(to.boxes[rank]));
                }
                BOOST_REQUIRE(sent == received);
            }
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
