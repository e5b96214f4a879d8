#pragma once

#include <map>

#include "job/graph.hpp"
#include "job/layer_registry.hpp"

namespace ganglion {

/// Finds the layers that `inputs` name, or throws a SettingError that says why it cannot.
class Wiring {
public:
    /// Checks the layers' names, and gives the default to those that have none.
    Wiring(const Layers& layers, const Model& model);

    bool has(const std::string& name) const { return positions_.contains(name); }

    /// What the job's next layer reads. Call it once for each layer, with the graph of those
    /// before.
    std::vector<LayerInput> next_inputs(const Graph& earlier);

private:
    /// The position in the job of a name that the layer at `position` reads; none for one of the
    /// model's inputs.
    std::optional<std::size_t> find(std::size_t position, const std::string& name) const;
    bool depends_on(std::size_t later, std::size_t layer) const;

    const Layers& layers_;
    const Model& model_;
    std::map<std::string, std::size_t> positions_;
    std::vector<std::size_t> nodes_;  ///< where in the graph each of the job's layers ends
};

}  // namespace ganglion
