#pragma once

// What a run has recorded of its steps, and where two such records part.

#include <ganglion/analysis.hpp>

#include "store/checkpoint.hpp"

namespace ganglion {

/// A run folder, or one checkpoint.
struct StoredRun {
    explicit StoredRun(const Path& its_place);

    Index steps() const { return record.history.steps(); }
    const Path& newest() const { return checkpoints.rbegin()->second; }

    Path place;
    std::map<Index, Path> checkpoints;
    /// Of the newest checkpoint. Its states include those that the checkpoints hold.
    RunRecord record;
    std::vector<std::string> unreadable;  ///< why some of a folder's checkpoints are left out
};

/// The first step after which the recorded states differ, among those that both have.
std::optional<Index> first_other_state(const History& a, const History& b);
/// The last step before `end` after which they are equal, or else 0.
Index last_equal_state(const History& a, const History& b, Index end);
std::optional<Index> first_other_batch(const History& a, const History& b);
std::optional<Index> first_other_loss(const History& a, const History& b);

/// Gives a difference that has an index its sample, its neuron, and the rank that owned it in the
/// launch that wrote `file`.
void locate_element(Difference& found, const StoredFile& file, const std::vector<Index>& shape);

}  // namespace ganglion
