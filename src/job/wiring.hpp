#pragma once

#include <map>

#include "job/graph.hpp"
#include "job/layer_registry.hpp"

namespace ganglion {

/// Finds the layers that `inputs` name, or throws a SettingError that says why it cannot.
class Wiring {
public:
    /// Checks the layers' names, and gives the default to those that have none.
    explicit Wiring(const Layers& layers);

    /// `earlier` has the layers before this one.
    std::vector<LayerInput> inputs_of(const GraphNode& layer, const Graph& earlier) const;

private:
    std::optional<std::size_t> find(const GraphNode& layer, const std::string& name) const;
    bool depends_on(std::size_t later, std::size_t layer) const;

    const Layers& layers_;
    std::map<std::string, std::size_t> positions_;
};

}  // namespace ganglion
