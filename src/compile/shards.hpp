#pragma once

// The replicas share each update: they reduce-scatter a parameter's gradient, each updates the rows
// of its shard, and they all-gather the new values. Each ShardPiece is a strand of its own.

#include "program/builder.hpp"

namespace ganglion {

/// Returns this rank's shard of the sum of the replicas' gradients. It is ready after the next
/// JoinStrands. With `then_update`, each piece of the parameter is updated as soon as it has its
/// sum.
View sum_into_shard(ProgramBuilder& program, const ParameterLayout& parameter, const View& gradient,
                    bool then_update);

/// This rank's shard of a gradient that is already the sum over the replicas.
View shard_of(ProgramBuilder& program, const ParameterLayout& parameter, const View& total);

/// Updates a parameter on every replica, from each one's shard of its gradient.
void update_from_shard(ProgramBuilder& program, const ParameterLayout& parameter,
                       const View& shard);

}  // namespace ganglion
