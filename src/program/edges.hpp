#pragma once

// The instructions that carry a tensor along an Edge, and that add terms along it the other way.

#include "program/builder.hpp"

namespace ganglion {

/// Copies the owners' values to the ranks that read them. The result may be `owned` itself. After a
/// butterfly, it holds the features of the rank's group as [feature][sample]. Values that
/// are wanted in bfloat16 are rounded before they travel.
View gather(ProgramBuilder& program, const Edge& edge, const View& owned,
            std::optional<Precision> precision = {});

/// Like gather(), but the result has the layout that the connection reads.
View gather_input(ProgramBuilder& program, const Connection& connection, const View& written,
                  std::optional<Precision> precision = {});

/// The tensors in which this rank leaves its terms of a connection's sum. The only one may be `sum`
/// itself. Terms that are still to be added are in float32, so that the sum is rounded only once.
Views make_terms(ProgramBuilder& program, const Connection& connection, const View& sum);

/// The adjoint of gather(): adds the terms of all ranks into `sum`, and may overwrite them.
void add_terms(ProgramBuilder& program, const Edge& edge, const Views& terms, const View& sum);

}  // namespace ganglion
