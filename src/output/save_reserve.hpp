#pragma once

#include "job/graph.hpp"

namespace ganglion {

/// The host memory that saving a checkpoint takes.
double save_bytes(const Graph& model);

/// Holds the address space that a save needs while the steps run, and uses no memory for it. The
/// check before a run only estimates the kernels' working memory. With this reserve, a job that is
/// too large for `ulimit -v` fails in its first step, and not in its first save.
class SaveReserve {
public:
    explicit SaveReserve(const Graph& model);
    SaveReserve(const SaveReserve&) = delete;
    SaveReserve& operator=(const SaveReserve&) = delete;
    ~SaveReserve() { release(); }

    void hold();
    void release();

private:
    std::size_t bytes_;
    void* start_ = nullptr;
};

}  // namespace ganglion
