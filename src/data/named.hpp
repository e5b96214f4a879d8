#pragma once

// Data for a model with named inputs or outputs. A sample has the values of each name in turn.

#include "data/table_form.hpp"

namespace ganglion {

/// Gives the inputs or the targets of a name, which is empty for the model's only ones. It returns
/// null for targets that it lacks.
using NamedReader = std::function<SharedArray(const std::string& name, TableUse use,
                                              const Expectation& expected, Index samples)>;

/// Reads each array that the model has a name for. The targets are all there, or none is.
Dataset read_named(const Expectation& expected, const NamedReader& read);

/// The same samples, with only one of the model's named inputs and no targets.
Dataset with_one_input(const Dataset& data, std::size_t input, const ModelInterface& model);
/// The same samples with the targets of only one output. If they have no names, that is all of
/// them.
Dataset with_one_target(const Dataset& data, std::size_t output);
/// Throws unless the data has targets for each of the model's named outputs.
void require_named_targets(const Dataset& data, const ModelInterface& model);

}  // namespace ganglion
