#pragma once

// Writes out the layers that a `repeat` stands for.

#include <functional>
#include <string>
#include <unordered_map>

#include <toml++/toml.h>

namespace ganglion {

/// The most layers that a job may have after its repeats are written out.
constexpr std::size_t repeated_layer_limit = 65536;

bool is_repeat(const toml::node& layer);

/// A list of layers with no `repeat` in it.
struct ExpandedLayers {
    toml::array layers;
    /// For each node of `layers`, the one that it is a copy of, since a copy forgets its line.
    std::unordered_map<const toml::node*, const toml::node*> origins;
};

/// Repetition i of the block NAME gives its layer INNER the name NAMEi_INNER. Inside a block,
/// "input" is the block's input. After it, NAME is its last layer. place(node) starts each error.
ExpandedLayers expand_repeats(const toml::array& layers,
                              const std::function<std::string(const toml::node&)>& place);

}  // namespace ganglion
