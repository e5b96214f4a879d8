#pragma once

#include <memory>

#include "store/checkpoint.hpp"

namespace ganglion {

class Descriptor;

/// metrics.csv, on rank 0. It is a view of the run's history, and is written anew at each launch,
/// so that no kill can lose or double a row.
class Metrics {
public:
    Metrics(const Path& file, const RunRecord& record, Index steps_per_epoch);
    Metrics(const Metrics&) = delete;
    Metrics& operator=(const Metrics&) = delete;
    ~Metrics();

    /// Appends the rows of the steps since the last call.
    void catch_up();

private:
    const RunRecord& record_;
    Index steps_per_epoch_;
    Index written_ = 0;
    std::size_t next_test_ = 0;
    std::unique_ptr<Descriptor> file_;
};

}  // namespace ganglion
