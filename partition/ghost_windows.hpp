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
        return {layer.output.size(), layer.input.size(), std::max<Index>(layer.blocks, 1),
                layer.halo};
    }

    Range neurons_of(Index block) const { return even_part(neurons, blocks, block); }
    Index block_of(Index neuron) const { return ((neuron + 1) * blocks - 1) / neurons; }

    /// The input blocks of consecutive blocks, without their halos.
    Range core(Range block_range) const {
        return {block_range.begin * inputs / blocks, block_range.end * inputs / blocks};
    }

    /// All that consecutive blocks see: their core and a halo each side, wrapping round the ends.
    Runs window(Range block_range) const;
    Runs window(Index block) const { return window({block, block + 1}); }

    /// The inputs before and after the core, in ring order. None is in both.
    std::vector<Index> top_ghosts(Range block_range) const;
    std::vector<Index> bottom_ghosts(Range block_range) const;

    Index widest() const { return std::min(inputs, divide_up(inputs, blocks) + 2 * halo); }
    Index weight_count() const;
};

/// The weights of a layer, without its biases and without the padding of a ghost layer's rows.
Index weight_count(const GraphNode& layer);

}  // namespace ganglion
