#include "layers/heads.hpp"

#include <fmt/format.h>

#include "job/validate.hpp"

namespace ganglion {
namespace {

/// In bfloat16 the leaves are long. If there can be 8 or 4 equal ones, as many ranks are even.
Index long_leaf_groups(Index groups) {
    const bool has_quarters = groups > most_long_leaves && groups % 8 == 4;
    return divide_up(groups, has_quarters ? 4 : most_long_leaves);
}

}  // namespace

HeadCounts HeadCounts::of(const GraphNode& layer, const HeadKeys& keys, bool reads_qkv) {
    require_sequence(layer);
    const Index heads = keys.heads;
    const Index groups = keys.kv_heads.value_or(heads);
    const Index inputs = layer.input.size();
    check_between(layer.key("heads"), heads, 1, size_limit);
    check_between(layer.key("kv_heads"), groups, 1, heads);
    if (heads % groups != 0)
        throw SettingError(layer.key("kv_heads"),
                           fmt::format("is {}, which must divide the {} heads", groups, heads));
    const Index parts = reads_qkv ? heads + 2 * groups : heads;
    if (!keys.head_size && inputs % parts != 0) {
        throw SettingError(layer.key("heads"),
                           fmt::format("is {}, but its input of {} does not divide into {} "
                                       "equal parts; change it, or set head_size",
                                       heads, inputs, parts));
    }
    const HeadCounts counts{
        groups, heads / groups, keys.head_size.value_or(inputs / parts),
        keys.grain.value_or(layer.is_in_bfloat16() ? long_leaf_groups(groups) : 1)};
    check_between(layer.key("head_size"), counts.size, 1, size_limit / (3 * heads));
    check_between(layer.key("grain"), counts.leaf_groups, 1, groups);
    if (reads_qkv && inputs != groups * counts.group_inputs()) {
        throw SettingError(
            layer.key("head_size"),
            fmt::format("is {}, so the layer needs an input of {} queries, keys and values, not {}",
                        counts.size, groups * counts.group_inputs(), inputs));
    }
    keys.kv_heads = groups;
    keys.head_size = counts.size;
    return counts;
}

LayerPlacement HeadCounts::place(const GraphNode& layer, int ranks) const {
    LayerPlacement placed;
    placed.owners = split_leaves(layer.output.channels, layer.grain, ranks);
    placed.writes = channel_layout(layer.output, Order::samples_last, placed.owners);
    placed.inputs.clear();
    for (const LayerInput& input : layer.inputs) {
        Split features = placed.owners;
        for (Index& start : features.starts)
            start = start / (layer.output.channels / groups) * (input.shape.channels / groups);
        const Layout reads = channel_layout(input.shape, Order::samples_last, features);
        placed.inputs.push_back({reads, terms_of(reads), {}});
    }
    return placed;
}

}  // namespace ganglion
