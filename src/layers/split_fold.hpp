#pragma once

#include <cstring>

#include <ganglion/reduction_tree.hpp>

#include "backend/formulas.hpp"
#include "backend/workspace.hpp"

namespace ganglion {

/// A Fold whose rows are spread over ranks. The back end folds this rank's subtrees, and only
/// their states, one for each column, pass through the host.
class SplitFold {
public:
    /// The tree says which rows this rank holds; the formula counts them from 0.
    SplitFold(Backend& backend, ReductionTree& tree)
        : backend_(backend), tree_(tree), states_(backend) {}

    /// Collective. The result is in the back end's memory, and valid until the next call.
    template <class Formula, class State = typename Formula::State>
    const State* run(const Formula& formula, Index columns) {
        floats_.resize(columns * sizeof(State) / sizeof(float));
        auto* const states = reinterpret_cast<State*>(states_.floats(std::ssize(floats_)));
        const Range own = tree_.elements();
        const Index grain = tree_.grain();
        const auto fold = [&](Range rows) {
            backend_.fold(
                {intersect(rows, own).shifted(-own.begin), grain, columns, states, formula});
        };
        if (tree_.communicator().size() == 1) {
            fold(own);
            return states;
        }
        const auto subtree = [&](Range leaves, std::span<State> sums) {
            fold({leaves.begin * grain, leaves.end * grain});
            download(sums);
        };
        const auto join = [](const State& a, const State& b) { return Formula::join(a, b); };
        const std::span<State> joined = tree_.reduce_subtrees<State>(columns, subtree, join);
        std::memcpy(floats_.data(), joined.data(), joined.size_bytes());
        backend_.upload(floats_, states_.floats());
        return states;
    }

    /// The latest result.
    template <class State>
    void download(std::span<State> states) {
        backend_.download(states_.floats(), floats_);
        std::memcpy(static_cast<void*>(states.data()), floats_.data(), states.size_bytes());
    }

private:
    Backend& backend_;
    ReductionTree& tree_;
    Workspace states_;
    std::vector<float> floats_;
};

}  // namespace ganglion
