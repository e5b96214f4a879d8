#include "partition/stages.hpp"

#include <cmath>
#include <limits>

namespace ganglion {
namespace {

/// Sums of a number over the first 0, 1, 2, ... layers.
using RunningTotals = std::vector<double>;

template <class Measure>
RunningTotals running_totals(const Graph& graph, Measure measure) {
    RunningTotals totals{0};
    for (const GraphNode& layer : graph.layers) totals.push_back(totals.back() + measure(layer));
    return totals;
}

/// The end of the longest run from `begin` whose sum is at most `limit`.
Index farthest_end(const RunningTotals& totals, Index begin, double limit) {
    return std::upper_bound(totals.begin(), totals.end(), totals[begin] + limit) - totals.begin() -
           1;
}

double output_values(const GraphNode& layer) {
    return static_cast<double>(layer.output.size() * layer.columns());
}

/// A layer's time in a training step, in multiply-adds.
double training_cost(const Graph& graph, const GraphNode& layer) {
    constexpr double passes_over_a_value = 60;
    const bool passes_gradient = layer.source() && graph.layers[*layer.source()].needs_gradient;
    const double products = 1 + (layer.learns ? 1 : 0) + (passes_gradient ? 1 : 0);
    return (products * layer.multiply_adds() +
            (passes_gradient ? 3.5 : 1) * layer.split.attention_cost) *
               static_cast<double>(layer.columns()) +
           passes_over_a_value * output_values(layer);
}

/// For each position, the values that layers before it make and layers from it on read.
std::vector<double> crossing_values(const Graph& graph) {
    std::vector<std::size_t> last_reader(graph.layers.size());
    for (const GraphNode& layer : graph.layers) {
        last_reader[layer.position] = layer.position;
        for (const LayerInput& input : layer.inputs) {
            if (input.source) last_reader[*input.source] = layer.position;
        }
    }
    std::vector<double> changes(graph.layers.size() + 1);
    for (const GraphNode& layer : graph.layers) {
        changes[layer.position + 1] += output_values(layer);
        changes[last_reader[layer.position] + 1] -= output_values(layer);
    }
    std::partial_sum(changes.begin(), changes.end(), changes.begin());
    return changes;
}

/// The cost of the slowest stage, when the layers are split so that it is as fast as possible.
double least_limit(const RunningTotals& costs, int stages) {
    double low = 0;
    double high = costs.back();
    while (high - low > 1e-4 * high) {
        const double limit = (low + high) / 2;
        Index end = 0;
        for (int stage = 0; stage < stages; ++stage) end = farthest_end(costs, end, limit);
        (end + 1 == std::ssize(costs) ? high : low) = limit;
    }
    return high;
}

/// Of the cuts from `first` to `last`, the one with the least key(cut).
template <class Key>
Index cheapest_cut(Index first, Index last, Key key) {
    Index best = last;
    for (Index cut = last - 1; cut >= first; --cut) {
        if (key(cut) < key(best)) best = cut;
    }
    return best;
}

}  // namespace

Split cut_into_stages(const Graph& graph, int stages) {
    const Index layers = std::ssize(graph.layers);
    const RunningTotals costs =
        running_totals(graph, std::bind_front(training_cost, std::cref(graph)));
    const std::vector<double> crossing = crossing_values(graph);
    const double limit = 1.02 * least_limit(costs, stages);
    // A stage that starts earlier than this leaves too much to itself and to those after it.
    std::vector<Index> earliest(stages + 1, layers);
    for (int stage = stages - 1; stage > 0; --stage) {
        earliest[stage] =
            std::lower_bound(costs.begin(), costs.end(), costs[earliest[stage + 1]] - limit) -
            costs.begin();
    }
    Split split{{0}};
    for (int stage = 1; stage < stages; ++stage) {
        const Index begin = split.starts.back();
        const double even = costs[begin] + (costs.back() - costs[begin]) / (stages - stage + 1);
        split.starts.push_back(cheapest_cut(
            std::max(begin + 1, earliest[stage]),
            std::min(farthest_end(costs, begin, limit), layers - (stages - stage)),
            [&](Index cut) { return std::pair(crossing[cut], std::abs(costs[cut] - even)); }));
    }
    split.starts.push_back(layers);
    return split;
}

std::vector<Range> cut_into_segments(const Graph& graph, Range layers, Index in_flight) {
    const RunningTotals values = running_totals(graph, output_values);
    const std::vector<double> crossing = crossing_values(graph);
    std::vector<Range> best;
    double least_memory = std::numeric_limits<double>::infinity();
    for (double limit = values[layers.end] - values[layers.begin]; limit >= 1;) {
        std::vector<Range> segments;
        double kept = 0;
        double largest = 0;
        for (Index begin = layers.begin; begin < layers.end; begin = segments.back().end) {
            Index end = std::clamp(farthest_end(values, begin, limit), begin + 1, layers.end);
            if (end < layers.end) {
                end = cheapest_cut((begin + end + 1) / 2, end,
                                   [&](Index cut) { return crossing[cut]; });
                kept += crossing[end] * static_cast<double>(in_flight);
            }
            largest = std::max(largest, values[end] - values[begin]);
            segments.push_back({begin, end});
        }
        if (kept + largest < least_memory) {
            least_memory = kept + largest;
            best = std::move(segments);
        }
        limit /= 1.25;
    }
    return best;
}

}  // namespace ganglion
