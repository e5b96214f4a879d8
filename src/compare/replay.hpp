#pragma once

#include "compare/stored_run.hpp"
#include "data/digests.hpp"

namespace ganglion {

/// Reads the data of a job that is replayed. It is collective.
using ReplayLoader = std::function<Data(const Job&)>;

/// A stored run with its training data, ready to be computed again. All calls are collective.
class Replayer {
public:
    /// `overrides` are as in ReplayOptions. Without a `load`, the data comes from the job's files.
    Replayer(const Context& context, const StoredRun& run,
             const std::vector<std::string>& overrides, const ReplayLoader& load = {});

    /// It stops at the first difference. If `states` is given, it gets the digest after each step
    /// from `from` on, up to there.
    Replay replay(Index from, Index to, std::map<Index, Digest>* states = nullptr) const;

    const Dataset& train() const { return data_.train; }
    /// The samples of a step.
    std::vector<Index> batch_of(Index step) const;
    /// Such as "sample 17 of data.h5".
    std::string name_of(Index sample) const;

private:
    class Pass;

    const Context& context_;
    const StoredRun& run_;
    Job job_;
    Data data_;
};

/// Collective. Reads a run's record on every rank.
StoredRun open_run(const Context& context, const Path& place);

/// As the public replay(), with data from elsewhere.
Replay replay(const Context& context, const Path& run, const ReplayOptions& options,
              const ReplayLoader& load);

}  // namespace ganglion
