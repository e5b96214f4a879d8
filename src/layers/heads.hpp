#pragma once

// What the layers between attention's projections share. A rank owns whole groups: a head of keys
// and values, with the heads of queries that use it.

#include "layers/op.hpp"

namespace ganglion {

/// The keys of a layer that say how its features form heads.
struct HeadKeys {
    Index heads;
    std::optional<Index>& kv_heads;
    std::optional<Index>& head_size;
    std::optional<Index> grain;
};

struct HeadCounts {
    Index groups = 1;
    Index group_heads = 1;
    Index size = 1;
    Index leaf_groups = 1;  ///< in a leaf of a sum over the heads

    /// Checks the keys, and fills in their defaults. Unless the layer `reads_qkv`, its input is
    /// that of the projections.
    static HeadCounts of(const GraphNode& layer, const HeadKeys& keys, bool reads_qkv);

    Index group_inputs() const { return (group_heads + 2) * size; }
    Index group_outputs() const { return group_heads * size; }

    /// Gives each rank whole leaves of groups, with their queries, keys and values.
    LayerPlacement place(const GraphNode& layer, int ranks) const;
};

std::unique_ptr<Op> make_attention_op(const OpSetting& setting, const Attention& spec,
                                      HeadCounts counts);

}  // namespace ganglion
