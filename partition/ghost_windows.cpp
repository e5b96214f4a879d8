#include "partition/ghost_windows.hpp"

namespace ganglion {
namespace {

std::vector<Index> ring(Index first, Index count, Index size) {
    std::vector<Index> indices;
    for (Index i = 0; i < count; ++i) indices.push_back((first + i + size) % size);
    return indices;
}

}  // namespace

Index size_of(const Runs& runs) {
    Index size = 0;
    for (const Range run : runs) size += run.size();
    return size;
}

std::vector<Index> indices_of(const Runs& runs) {
    std::vector<Index> indices;
    for (const Range run : runs) {
        for (Index index = run.begin; index < run.end; ++index) indices.push_back(index);
    }
    return indices;
}

Runs GhostWindows::window(Range block_range) const {
    if (block_range.empty()) return {};
    const Range middle = core(block_range);
    const Range wide{middle.begin - halo, middle.end + halo};
    if (wide.size() >= inputs) return {{0, inputs}};
    if (wide.begin < 0) return {{0, wide.end}, {wide.begin + inputs, inputs}};
    if (wide.end > inputs) return {{0, wide.end - inputs}, {wide.begin, inputs}};
    return {wide};
}

std::vector<Index> GhostWindows::top_ghosts(Range block_range) const {
    if (block_range.empty()) return {};
    const Range middle = core(block_range);
    const Index count = std::min(halo, inputs - middle.size());
    return ring(middle.begin - count, count, inputs);
}

std::vector<Index> GhostWindows::bottom_ghosts(Range block_range) const {
    if (block_range.empty()) return {};
    const Range middle = core(block_range);
    return ring(middle.end, std::min(halo, inputs - middle.size() - halo), inputs);
}

Index GhostWindows::weight_count() const {
    Index count = 0;
    for (Index block = 0; block < blocks; ++block) {
        count += neurons_of(block).size() * size_of(window(block));
    }
    return count;
}

Index weight_count(const GraphNode& layer) {
    if (layer.ghost()) return GhostWindows::of(layer).weight_count();
    return layer.parameters.empty() || layer.weights.tied_to ? 0
                                                             : product(layer.parameters[0].shape);
}

}  // namespace ganglion
