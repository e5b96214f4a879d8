#include "output/finite_state.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include "runtime/parameters.hpp"

namespace ganglion {
namespace {

bool are_finite(std::span<const float> values) {
    int flawed = 0;  // not a bool, so that the loop is vectorised
    for (const float value : values) flawed |= std::isfinite(value) ? 0 : 1;
    return flawed == 0;
}

}  // namespace

FiniteWatch::FiniteWatch(Contents& checkpoint, Index step) : step_(step) {
    for (Entry& entry : checkpoint.entries) {
        if (entry.element != Element::float32 || !is_in_state(entry.path)) continue;
        entry.produce = [this, number = std::ssize(paths_),
                         produce = std::move(entry.produce)](const Entry::Sink& sink) {
            produce([&](const Slab& slab, const void* values) {
                if (!are_finite(std::span(static_cast<const float*>(values), slab.size())))
                    first_flawed_ = std::min<Index>(first_flawed_, number);
                sink(slab, values);
            });
        };
        paths_.push_back(entry.path);
    }
}

void FiniteWatch::require_none(const Communicator& ranks) const {
    const Index first = -ranks.max(-first_flawed_);
    if (first >= std::ssize(paths_)) return;
    throw on_all_ranks(RunError(fmt::format(
        "after step {}, {} holds a value that is not finite, so that step was not saved. Lower "
        "train.lr, set train.clip_norm, or scale the data",
        step_, paths_[first])));
}

void require_finite_state(const Communicator& ranks, Contents checkpoint, Index step) {
    const FiniteWatch watch(checkpoint, step);
    ranks.agree([&] {
        for (const Entry& entry : checkpoint.entries)
            entry.produce([](const Slab&, const void*) {});
    });
    watch.require_none(ranks);
}

}  // namespace ganglion
