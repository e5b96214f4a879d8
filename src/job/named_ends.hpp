#pragma once

// A model's named inputs and outputs.

#include "job/graph.hpp"

namespace ganglion {

/// Throws a SettingError unless the model's inputs have plain, different names and usable shapes.
void check_named_inputs(const Model& model);

/// The input of this name, which is "input" if the model has only one.
std::optional<LayerInput> model_input(const Model& model, const std::string& name);

/// The outputs of a graph that has all its layers. If it names none, the last layer is its only
/// one.
std::vector<GraphOutput> find_outputs(const Graph& graph);

}  // namespace ganglion
