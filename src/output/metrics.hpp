#pragma once

#include <memory>

#include "store/checkpoint.hpp"

namespace ganglion {

class PartialFile;

/// Writes metrics.csv from the run's history. Each launch writes the file anew, so that a killed
/// launch cannot leave a row missing or repeated.
class Metrics {
public:
    Metrics(const Path& file, const RunRecord& record, Index steps_per_epoch, bool has_norms);
    Metrics(const Metrics&) = delete;
    Metrics& operator=(const Metrics&) = delete;
    ~Metrics();

    /// Appends the rows of the steps since the last call. The destructor does too.
    void catch_up();

private:
    const RunRecord& record_;
    Index steps_per_epoch_;
    bool has_norms_;  ///< of the gradients
    Index written_ = 0;
    std::unique_ptr<PartialFile> file_;
};

}  // namespace ganglion
