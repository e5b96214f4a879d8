#pragma once

// `model.lora` and `train.freeze`, as rewrites of a resolved model. Each returns nothing if the
// model already has all that it would add, as a checkpoint's does.

#include "job/graph.hpp"

namespace ganglion {

/// Which of the `eligible` layers the patterns name. Each pattern must name one. A dot stands for
/// the underscore that joins the name of a repeat to that of its layer.
std::vector<bool> layers_matching(const Graph& graph, const std::vector<std::string>& patterns,
                                  const std::string& key, bool (*eligible)(const GraphNode&),
                                  std::string_view kind);

/// Puts an adapter beside each dense layer NAME that Model::lora picks. The last of its layers is
/// NAME_lora, which adds it to NAME, applies NAME's activation function, and takes NAME's readers.
std::optional<Model> with_adapters(const Graph& graph);

/// Freezes what Model::freeze names, and with adapters every other layer.
std::optional<Model> with_frozen_layers(const Graph& graph);

/// NAME, for a name of the form NAME_lora or NAME_lora_PART. It is empty for any other.
std::string adapted_name(const std::string& name);

}  // namespace ganglion
