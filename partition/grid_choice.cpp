#include "partition/grid_choice.hpp"

#include <limits>
#include <numeric>

#include "partition/tree.hpp"

namespace ganglion {
namespace {

// Times for one sample, in multiply-adds.
constexpr double float_sent = 100;
constexpr double float_read = 5;      ///< from the data
constexpr double one_round = 2000;    ///< of messages, shared by a batch of a few dozen samples
constexpr std::size_t shortlist = 6;  ///< grids of a layer that are tried against its neighbours'

double real(Index count) { return static_cast<double>(count); }

double block_size(const Grid& grid) {
    return real(grid.rows.heaviest()) * real(grid.columns.heaviest());
}

/// The busiest rank's time to fetch the values that it lacks, and to send their sums back, one for
/// each of its subtrees. `owners` is null if a rank is taken to hold its even share of what it
/// reads.
template <class Wanted, class Summed>
double traffic_cost(const Grid& grid, const Split* owners, int sharers, Wanted wanted,
                    Summed subtree_count) {
    double most = 0;
    for (int rank = 0; rank < (owners != nullptr ? grid.busy_ranks() : 1); ++rank) {
        const Range read = wanted(rank);
        const Index held =
            owners != nullptr ? intersect(read, owners->of(rank)).size() : read.size() / sharers;
        most = std::max(most, real(read.size() - held) * real(1 + subtree_count(rank)));
    }
    return most > 0 ? most * float_sent + 2 * one_round : 0;
}

Index subtree_count(Range items, Index grain, Index total) {
    return std::ssize(subtrees(leaves_of(items, grain), divide_up(total, grain)));
}

Index most_subtrees(const Split& split, Index grain) {
    Index most = 0;
    for (int rank = 0; rank < split.ranks(); ++rank)
        most = std::max(most, subtree_count(split.of(rank), grain, split.total()));
    return most;
}

struct Candidate {
    Grid grid;
    Split owners;
    double own_cost = 0;  ///< of its products, and of the sums along its rows
    double total = 0;     ///< of the cheapest choice that ends with it
    const Candidate* before = nullptr;
};

double input_cost(const GraphNode& layer, const Grid& grid, const Split* source_owners) {
    if (!layer.source()) return float_read * real(grid.columns.heaviest());
    return traffic_cost(
        grid, source_owners, grid.rows.ranks(), [&](int rank) { return grid.inputs_of(rank); },
        [&](int rank) {
            return subtree_count(grid.neurons_of(rank), layer.grain, grid.rows.total());
        });
}

Candidate candidate_of(const GraphNode& layer, const Grid& grid, int ranks) {
    Candidate candidate{grid, neuron_owners(layer, grid, ranks)};
    candidate.own_cost = (layer.source() ? 3 : 2) * block_size(grid);
    if (!grid.splits_inputs()) return candidate;
    candidate.own_cost += traffic_cost(
        grid, &candidate.owners, 1, [&](int rank) { return grid.neurons_of(rank); },
        [&](int rank) {
            return subtree_count(grid.inputs_of(rank), layer.weights.input_grain,
                                 grid.columns.total());
        });
    return candidate;
}

/// For each number of rows, the grid with as many columns as there are ranks and leaves for.
std::vector<Grid> two_way_grids(const GraphNode& layer, int ranks) {
    const Index neurons = layer.output.channels;
    const Index most_columns =
        std::min<Index>(ranks, divide_up(layer.fan_in, layer.weights.input_grain));
    std::vector<Grid> grids;
    for (Index columns = most_columns; columns > 1;) {
        const Index rows = ranks / columns;
        grids.emplace_back(
            split_leaves(neurons, layer.grain, static_cast<int>(rows)),
            split_leaves(layer.fan_in, layer.weights.input_grain, static_cast<int>(columns)));
        if (!grids.back().splits_inputs()) grids.pop_back();
        columns = ranks / (rows + 1);
    }
    return grids;
}

/// The first layer of a pair gives the ranks its neurons, and the second its inputs. Where there
/// are more ranks than leaves, they split the other axis too. If a rank's inputs would not be one
/// subtree, it would send several partial sums. The second layer is then split by its neurons too,
/// provided that those are: gathering its input takes as many bytes as one partial sum.
Grid grid_for_pairs(const GraphNode& layer, int ranks) {
    const auto rows = [&](int count) {
        return split_leaves(layer.output.channels, layer.grain, count);
    };
    const auto columns = [&](int count) {
        return split_leaves(layer.fan_in, layer.weights.input_grain, count);
    };
    const bool sends_less_by_neurons =
        most_subtrees(columns(ranks), layer.weights.input_grain) > 1 &&
        most_subtrees(rows(ranks), layer.grain) == 1 && rows(ranks).busy_ranks() == ranks &&
        layer.fan_in <= layer.output.channels;
    if (layer.split.row_parallel && !sends_less_by_neurons)
        return {rows(ranks / columns(ranks).busy_ranks()), columns(ranks)};
    return {rows(ranks), columns(ranks / rows(ranks).busy_ranks())};
}

/// `reader` is the next dense layer, if it can read this one's outputs where they lie.
std::vector<Candidate> candidates_for(const GraphNode& layer, const GraphNode* reader, int ranks,
                                      DenseSplit setting) {
    const Grid by_neurons = grid_by_neurons(layer, ranks);
    if (setting == DenseSplit::neurons || layer.weights.tied_to)
        return {candidate_of(layer, by_neurons, ranks)};
    if (setting == DenseSplit::automatic && layer.positions > 0)
        return {candidate_of(layer, grid_for_pairs(layer, ranks), ranks)};
    std::vector<Grid> grids = two_way_grids(layer, ranks);
    const bool insists = setting == DenseSplit::grid &&
                         std::any_of(grids.begin(), grids.end(), [&](const Grid& grid) {
                             return block_size(grid) <= 1.25 * block_size(by_neurons);
                         });
    std::vector<Candidate> list;
    for (const Grid& grid : grids) {
        Candidate& added = list.emplace_back(candidate_of(layer, grid, ranks));
        added.total = added.own_cost + input_cost(layer, grid, nullptr);
    }
    std::stable_sort(list.begin(), list.end(),
                     [](const Candidate& a, const Candidate& b) { return a.total < b.total; });
    list.resize(std::min(list.size(), shortlist));
    if (insists) return list;
    list.insert(list.begin(), candidate_of(layer, by_neurons, ranks));
    if (reader == nullptr) return list;
    // Cut where the reader can cut its inputs, the two layers need no message between them.
    const Index unit = std::lcm(layer.grain, reader->weights.input_grain);
    const Grid aligned(split_leaves(layer.output.channels, unit, ranks), by_neurons.columns);
    list.push_back(candidate_of(layer, aligned, ranks));
    return list;
}

/// Whether a layer reads the outputs of `dense`, directly or through layers that keep their shape.
bool reads_from(const Graph& graph, const GraphNode& layer, const GraphNode& dense) {
    auto source = layer.source();
    while (source > dense.position) {
        const GraphNode& earlier = graph.layers[*source];
        if (earlier.fan_in > 0 || earlier.input != earlier.output) return false;
        source = earlier.source();
    }
    return source == dense.position;
}

}  // namespace

Grid grid_by_neurons(const GraphNode& layer, int ranks) {
    return {split_leaves(layer.output.channels, layer.grain, ranks), {{0, layer.input.size()}}};
}

Split spread_neurons(Index neurons, Index grain, int ranks) {
    return split_leaves(
        neurons, std::min({grain, default_grain(neurons), grain_for_ranks(neurons, ranks)}), ranks);
}

Split neuron_owners(const GraphNode& layer, const Grid& grid, int ranks) {
    const Index neurons = grid.rows.total();
    if (grid.splits_inputs()) return spread_neurons(neurons, layer.grain, ranks);
    Split owners = grid.rows;
    owners.starts.resize(ranks + 1, neurons);
    return owners;
}

GridChoice choose_grids(const Graph& graph, int ranks, std::optional<DenseSplit> setting) {
    std::vector<const GraphNode*> dense;
    for (const GraphNode& layer : graph.layers) {
        if (layer.split.can_split_inputs) dense.push_back(&layer);
    }
    const auto feeds_next = [&](std::size_t i) {
        return i + 1 < dense.size() && reads_from(graph, *dense[i + 1], *dense[i]);
    };
    // Each candidate is paired with the best of the layer before, so the last layer's best is the
    // end of the cheapest sequence.
    std::vector<std::vector<Candidate>> lists{{Candidate{}}};
    for (std::size_t i = 0; i < dense.size(); ++i) {
        std::vector<Candidate> list = candidates_for(
            *dense[i], feeds_next(i) ? dense[i + 1] : nullptr, ranks, graph.dense_split(setting));
        for (Candidate& candidate : list) {
            candidate.total = std::numeric_limits<double>::infinity();
            for (const Candidate& before : lists.back()) {
                const Split* held = i > 0 && feeds_next(i - 1) ? &before.owners : nullptr;
                const double total =
                    before.total + candidate.own_cost + input_cost(*dense[i], candidate.grid, held);
                if (total >= candidate.total) continue;
                candidate.total = total;
                candidate.before = &before;
            }
        }
        lists.push_back(std::move(list));
    }
    const Candidate* chosen = &*std::min_element(
        lists.back().begin(), lists.back().end(),
        [](const Candidate& a, const Candidate& b) { return a.total < b.total; });
    GridChoice choice{std::vector<std::optional<Grid>>(graph.layers.size()), chosen->total};
    for (auto layer = dense.rbegin(); layer != dense.rend(); ++layer, chosen = chosen->before)
        choice.grids[(*layer)->position] = chosen->grid;
    return choice;
}

}  // namespace ganglion
