#pragma once

#include "predict/prediction_files.hpp"
#include "runtime/engine.hpp"

namespace ganglion {

/// Throws an InputError unless a model gives each next token a probability from the earlier tokens
/// alone. The message says that `name` cannot do `purpose`.
void check_language_model(const Graph& graph, const std::string& name, std::string_view purpose);

/// Where each example starts among the tokens of all, and then their number.
std::vector<Index> starts_of(const Dataset& examples);

/// The log probabilities of data from as_plain_examples(). The arguments must outlive the result.
Predictions logprobs_of(Engine& engine, const Dataset& examples);

}  // namespace ganglion
