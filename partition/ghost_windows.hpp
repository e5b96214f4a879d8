#pragma once

#include <vector>

#include <ganglion/shape.hpp>

#include "job/graph.hpp"

namespace ganglion {

/// Sorted, disjoint runs of indices.
using Runs = std::vector<Range>;

Index size_of(const Runs& runs);
std::vector<Index> indices_of(const Runs& runs);

/// Which inputs the neurons of a dense layer see. A broadcast layer is one block.
struct GhostWindows {
    Index neurons = 0;
    Index inputs = 0;
    Index blocks = 1;
    Index halo = 0;

    static GhostWindows of(const GraphNode& layer) {
        return {layer.output.size(), layer.input.size(), std::max<Index>(layer.weights.blocks, 1),
                layer.weights.halo};
    }

    Range neurons_of(Index block) const { return even_part(neurons, blocks, block); }
    Index block_of(Index neuron) const { return ((neuron + 1) * blocks - 1) / neurons; }

    /// The inputs that belong to a range of blocks, without the halos.
    Range core(Range block_range) const {
        return {block_range.begin * inputs / blocks, block_range.end * inputs / blocks};
    }

    /// The inputs that a range of blocks sees: its core and a halo on each side, wrapping at the
    /// ends.
    Runs window(Range block_range) const;
    Runs window(Index block) const { return window({block, block + 1}); }

    /// The ghosts before and after the core, in ring order. No input is in both lists.
    std::vector<Index> top_ghosts(Range block_range) const;
    std::vector<Index> bottom_ghosts(Range block_range) const;

    Index widest() const { return std::min(inputs, divide_up(inputs, blocks) + 2 * halo); }
    Index weight_count() const;
};

/// Counts a layer's weights, without its biases or the padding of a ghost layer's rows.
Index weight_count(const GraphNode& layer);

}  // namespace ganglion
