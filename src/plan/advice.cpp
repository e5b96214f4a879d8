#include "plan/advice.hpp"

#include <bit>
#include <numeric>

#include <fmt/format.h>
#include <ganglion/analysis.hpp>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "job/graph.hpp"
#include "job/validate.hpp"
#include "partition/grid_choice.hpp"
#include "partition/microbatches.hpp"

namespace ganglion {
namespace {

/// As the partitioner does, this counts a share within 4% of the best as the best.
bool is_near(Index share, Index best) { return 100 * share <= 104 * best; }

std::optional<std::string> even_setting(const TrainOptions& train, Index replicas) {
    const Index fair = divide_up(train.batch, replicas);
    if (train.batch < replicas) return fmt::format("train.batch={}", replicas * train.sample_grain);
    if (is_near(largest_share(train, replicas), fair)) return {};
    Index grain = fair;
    while (grain % 2 == 0 && grain > train.sample_grain) grain /= 2;
    return fmt::format("train.sample_grain={}", grain);
}

/// The most ranks that can be used by every layer that does at least a twentieth of the work.
Index usable_ranks(const Graph& model) {
    double total = 0;
    for (const GraphNode& layer : model.layers) total += layer.multiply_adds();
    Index most = size_limit;
    for (const GraphNode& layer : model.layers) {
        if (layer.multiply_adds() < total / 20) continue;
        most = std::min(most, layer.ghost() ? std::min(layer.output.size(), layer.input.size())
                                            : std::max(layer.output.channels, layer.output.rows));
    }
    return most;
}

/// The fewest replicas that divide every rank count and give no replica more ranks than it can use.
Index needed_replicas(const Graph& model, const std::vector<Index>& counts, Index given) {
    const Index most = *std::max_element(counts.begin(), counts.end());
    const Index common = std::reduce(counts.begin(), counts.end(), most, std::gcd<Index, Index>);
    for (Index replicas = given; replicas <= common; ++replicas) {
        if (common % replicas == 0 && is_near(most / replicas, usable_ranks(model)))
            return replicas;
    }
    return given;
}

std::optional<std::string> layer_setting(const GraphNode& layer, const std::vector<Index>& groups) {
    const Index size = layer.output.channels;
    const Index most = *std::max_element(groups.begin(), groups.end());
    if (layer.ghost()) {
        const Index blocks = std::min({most, size, layer.input.size()});
        if (is_near(blocks, layer.weights.blocks)) return {};
        // A count just over a power of two gains nothing from one more block.
        const auto round = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(blocks)));
        return fmt::format("layer.{}.blocks={}", layer.name,
                           divide_up(size, round) <= divide_up(size, blocks) ? round : blocks);
    }
    const bool has_enough_rows =
        layer.split.can_split_rows && layer.output.rows >= std::min(most, size);
    if (!layer.split.has_grain_key || has_enough_rows) return {};
    Index grain = layer.grain;
    for (const Index ranks : groups) {
        while (!is_near(std::min(size, divide_up(divide_up(size, grain), ranks) * grain),
                        divide_up(size, ranks)))
            grain = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(grain - 1)));
    }
    if (grain == layer.grain) return {};
    return fmt::format("layer.{}.grain={}", layer.name, grain);
}

bool splits_by_neurons(const Graph& graph, const RunOptions& run) {
    return graph.dense_split(run.dense_split) == DenseSplit::neurons;
}

/// For each layer, whether its grid shares the work evenly at all of these rank counts.
std::vector<bool> even_grids(const Graph& model, const std::vector<Index>& groups,
                             DenseSplit setting) {
    std::vector<bool> even(model.layers.size(), true);
    for (const Index ranks : groups) {
        const GridChoice choice = choose_grids(model, static_cast<int>(ranks), setting);
        for (std::size_t layer = 0; layer < even.size(); ++layer) {
            const std::optional<Grid>& grid = choice.grids[layer];
            even[layer] = even[layer] && grid &&
                          is_near(grid->rows.heaviest() * grid->columns.heaviest(),
                                  divide_up(grid->rows.total() * grid->columns.total(), ranks));
        }
    }
    return even;
}

/// The grains and blocks that would keep the ranks busy. If grids alone would do for every dense
/// layer, that setting takes the place of their grains, since it changes no bit.
std::vector<std::string> layer_settings(const Graph& model, const std::vector<Index>& groups,
                                        const RunOptions& run) {
    const std::vector<bool> even =
        even_grids(model, groups,
                   run.dense_split == DenseSplit::grid ? DenseSplit::grid : DenseSplit::automatic);
    const bool grids_suffice =
        std::all_of(model.layers.begin(), model.layers.end(), [&](const GraphNode& layer) {
            return !layer.split.can_split_inputs || even[layer.position];
        });
    std::vector<std::string> settings;
    bool needs_grids = false;
    for (const GraphNode& layer : model.layers) {
        const auto setting = layer_setting(layer, groups);
        if (!setting) continue;
        if (even[layer.position] && (grids_suffice || !splits_by_neurons(model, run))) {
            needs_grids = true;
        } else {
            settings.push_back(*setting);
        }
    }
    if (needs_grids && splits_by_neurons(model, run))
        settings.insert(settings.begin(), "run.dense_split=auto");
    return settings;
}

}  // namespace

std::optional<std::string> grid_advice(const Graph& graph, int ranks, const RunOptions& run) {
    if (!splits_by_neurons(graph, run)) return {};
    double other_layers = 0;
    for (const GraphNode& layer : graph.layers)
        other_layers += layer.split.can_split_inputs ? 0 : 3 * layer.multiply_adds() / ranks;
    const double gain = (other_layers + choose_grids(graph, ranks, DenseSplit::neurons).cost) /
                        (other_layers + choose_grids(graph, ranks, DenseSplit::automatic).cost);
    if (gain >= 1.1) {
        return fmt::format(
            "--set run.dense_split=auto would split dense layers on a grid, by their inputs too. "
            "That changes no bit, and by estimate is {:.1f} times as fast.",
            gain);
    }
    return {};
}

std::optional<std::string> uneven_replicas(const TrainOptions& train, Index replicas) {
    const auto setting = even_setting(train, replicas);
    if (!setting) return {};
    return fmt::format(
        "of a batch of {}, the first of {} replicas takes {}, since each takes a power of two of "
        "leaves of {}; --set {} would even them out (it changes the bits)",
        train.batch, replicas, largest_share(train, replicas),
        counted(train.sample_grain, "sample"), *setting);
}

std::optional<std::string> microbatch_advice(const Graph& graph, const RunOptions& run,
                                             const TrainOptions& train) {
    const Index samples = largest_share(train, run.replicas);
    const Index size =
        microbatch_size(graph, run.microbatch, run.stages, samples, train.sample_grain);
    if (size < run.microbatch && size < samples) {
        return fmt::format(
            "run.microbatch = {} is rounded down to {}, which is a power of two of leaves of {}",
            run.microbatch, size, counted(train.sample_grain, "sample"));
    }
    const Index count = divide_up(samples, size);
    if (count >= run.stages) return {};
    return fmt::format(
        "with {} a step, the {} stages mostly wait for each other. A pipeline needs several "
        "microbatches for each stage, each of at least train.sample_grain samples, and no "
        "batch_norm",
        count == 1 ? "1 microbatch" : fmt::format("{} microbatches", count), run.stages);
}

std::vector<std::string> busy_settings(const Job& job, const std::vector<Index>& rank_counts) {
    const StandardFloatMode mode;
    std::vector<std::string> settings;
    if (rank_counts.empty()) return settings;
    for (const Index ranks : rank_counts) {
        check_between("--ranks", ranks, 1, size_limit);
        group_size(job.run, ranks);
    }
    const Graph model = resolve(
        job.model, static_cast<int>(*std::max_element(rank_counts.begin(), rank_counts.end())));
    std::vector<Index> groups = rank_counts;
    for (Index& ranks : groups) ranks /= job.run.stages;
    const Index replicas = needed_replicas(model, groups, job.run.replicas);
    if (replicas != job.run.replicas) settings.push_back(fmt::format("run.replicas={}", replicas));
    const TrainOptions train = with_sample_grain(job.train, job.model);
    if (const auto setting = even_setting(train, replicas)) settings.push_back(*setting);
    // In bfloat16, the larger batch that is then suggested could make the default leaves longer.
    if (train.batch < replicas && job.train.sample_grain == 0 &&
        job.model.precision == Precision::bfloat16)
        settings.push_back(fmt::format("train.sample_grain={}", train.sample_grain));
    for (Index& ranks : groups) ranks /= replicas;
    for (std::string& setting : layer_settings(model, groups, job.run))
        settings.push_back(std::move(setting));
    return settings;
}

}  // namespace ganglion
