#pragma once

#include "hdf5/entry.hpp"

namespace ganglion {

/// Looks for an infinite or NaN value among a checkpoint's weights and its optimiser's state, while
/// the entries produce them.
class FiniteWatch {
public:
    /// It must outlive the use of the entries.
    FiniteWatch(Contents& checkpoint, Index step);
    FiniteWatch(const FiniteWatch&) = delete;
    FiniteWatch& operator=(const FiniteWatch&) = delete;
    ~FiniteWatch() = default;

    /// Collective. Throws a RunError if any rank has seen such a value. Call it before the
    /// checkpoint can replace a sound one.
    void require_none(const Communicator& ranks) const;

private:
    Index step_;
    std::vector<std::string> paths_;  ///< of the entries that it watches
    Index first_flawed_ = std::numeric_limits<Index>::max();
};

/// Collective. The same check, for a checkpoint that is not being written.
void require_finite_state(const Communicator& ranks, Contents checkpoint, Index step);

}  // namespace ganglion
