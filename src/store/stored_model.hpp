#pragma once

// The model that `predict` and `generate` are given: a checkpoint, a run folder, or the folder of
// an import. The calls are collective.

#include "store/checkpoint.hpp"

namespace ganglion {

struct StoredModel {
    Path file;  ///< a sound checkpoint, or else a job whose `train.init` has the weights
    RunRecord record;
    bool is_job = false;

    /// Of a run folder it takes the best checkpoint, and tells the user so, or else the newest.
    static StoredModel open(const Context& context, const Path& place);
    /// Only the job and the record of the data, unchecked. It is not collective.
    static StoredModel glance_at(const Path& place);

    /// Engine::pretrained(), without reading the weights.
    std::string pretrained(const Communicator& ranks) const;
    Network network(const Context& context, const RunOptions& run) const;
};

}  // namespace ganglion
