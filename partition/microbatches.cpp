#include "partition/microbatches.hpp"

#include <bit>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "partition/split.hpp"

namespace ganglion {
namespace {

/// The most passes over a layer in one step, each of which has its instructions in the program.
constexpr Index pass_limit = Index{1} << 20;

const GraphNode* whole_batch_layer(const Graph& graph) {
    const auto found =
        std::find_if(graph.layers.begin(), graph.layers.end(),
                     [](const GraphNode& layer) { return layer.split.needs_whole_batch; });
    return found == graph.layers.end() ? nullptr : &*found;
}

}  // namespace

Index microbatch_size(const Graph& graph, Index setting, Index stages, Index samples,
                      Index sample_grain) {
    if (setting >= samples || (setting == 0 && stages == 1) || whole_batch_layer(graph) != nullptr)
        return samples;
    // With four microbatches for each stage, a pipeline stands idle for under a fifth of a step.
    const Index wanted = setting > 0 ? setting : samples / (4 * stages);
    const auto leaves = static_cast<std::uint64_t>(std::max<Index>(wanted / sample_grain, 1));
    return std::min(samples, sample_grain * static_cast<Index>(std::bit_floor(leaves)));
}

Index largest_share(const TrainOptions& train, Index replicas) {
    return replica_share(train.batch, train.sample_grain, static_cast<int>(replicas), 0).size();
}

void check_microbatch(const Graph& graph, const RunOptions& run, const TrainOptions& train) {
    const Index samples = largest_share(train, run.replicas);
    const auto refuse = [&](const std::string& cause) {
        throw SettingError("run.microbatch", fmt::format("is {}, {}", run.microbatch, cause));
    };
    const bool cuts = run.microbatch > 0 && run.microbatch < samples;
    if (const GraphNode* layer = whole_batch_layer(graph); cuts && layer != nullptr) {
        refuse(
            fmt::format("but layer {} is a {}, which needs the whole batch at once. Use {}, "
                        "with run.recompute to save memory, or make the layer a group_norm",
                        layer->name, layer->type_name(), samples));
    }
    if (cuts && run.microbatch < train.sample_grain) {
        refuse(
            fmt::format("but a microbatch holds whole leaves of train.sample_grain = {} samples. "
                        "Use {}, or else train.sample_grain = {}, which changes the bits",
                        train.sample_grain, std::min(train.sample_grain, samples), run.microbatch));
    }
    const Index most = std::max<Index>(pass_limit * run.stages / std::ssize(graph.layers), 1);
    const Index size =
        microbatch_size(graph, run.microbatch, run.stages, samples, train.sample_grain);
    Index enough = size;
    while (divide_up(samples, enough) > most) enough *= 2;
    if (enough > size) {
        refuse(
            fmt::format("which makes {} microbatches, but a step of this model can have {}. Use {}",
                        divide_up(samples, size), most, enough));
    }
}

}  // namespace ganglion
