#pragma once

#include <ganglion/analysis.hpp>

#include "store/checkpoint.hpp"

namespace ganglion {

/// Gives the network that is to generate, which will see up to `window` tokens at once.
using GeneratorSource = std::function<Engine&(Index window)>;

/// Collective. generate(), for the run of this record. `name` is what errors call the model.
Generated generate(const Context& context, const RunRecord& record, const std::string& name,
                   const GenerateOptions& options, const GeneratorSource& source);

}  // namespace ganglion
