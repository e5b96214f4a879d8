// Compiled once for each SIMD target, by kernels.cpp. Channels lie in the lanes.
#if defined(GANGLION_POOL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_POOL_INL
#undef GANGLION_POOL_INL
#else
#define GANGLION_POOL_INL
#endif

#include "backend/openmp/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

/// `Width` channels at a time from `first` on; what is left goes to a narrower vector.
template <Index Width, bool Largest>
void pool_channels(const PoolForward& task, Index row, Index sample, Index first) {
    const hn::CappedTag<float, Width> d;
    const Sliding across = Sliding::across(task.window);
    const Range window = Sliding::down(task.window).inputs(row);
    const Range rows = intersect(window, {0, task.input_shape.rows});
    const Index channels = task.output.channels();
    const Index end = channels - (channels - first) % Width;
    const Index row_stride = task.input.row_stride();
    const float* top = task.input.at(rows.begin, sample, 0);
    float* out = task.output.at(row, sample, 0);
    float* winners = Largest ? task.winners + (out - task.output.data) : nullptr;
    const auto area = hn::Set(d, static_cast<float>(task.window.kernel.size()));
    const auto one = hn::Set(d, 1);
    for (Index column = 0; first < end && column < task.output.box.columns.end; ++column) {
        const Range columns = intersect(across.inputs(column), {0, task.input_shape.columns});
        const auto skip = hn::Set(d, static_cast<float>(across.kernel - columns.size()));
        const auto first_tap =
            hn::Set(d, static_cast<float>((rows.begin - window.begin) * across.kernel +
                                          columns.begin - across.first_input(column)));
        for (Index c = first; c < end; c += Width) {
            const float* line = top + columns.begin * channels + c;
            auto value = Largest ? hn::LoadU(d, line) : hn::Zero(d);
            auto tap = first_tap;
            auto winner = tap;
            for (Index y = rows.size(); y > 0; --y, line += row_stride, tap = hn::Add(tap, skip)) {
                for (Index x = 0; x < columns.size(); ++x, tap = hn::Add(tap, one)) {
                    const auto input = hn::LoadU(d, line + x * channels);
                    const auto wins = hn::AndNot(hn::Le(input, value), hn::Eq(value, value));
                    winner = hn::IfThenElse(wins, tap, winner);
                    value = Largest ? hn::IfThenElse(wins, input, value) : hn::Add(value, input);
                }
            }
            hn::StoreU(Largest ? value : hn::Div(value, area), d, out + column * channels + c);
            if (Largest) hn::StoreU(winner, d, winners + column * channels + c);
        }
    }
    if constexpr (Width > 1) {
        if (end < channels) pool_channels<Width / 2, Largest>(task, row, sample, end);
    }
}

/// Adds one output row's gradients to one input row's.
template <Index Width, bool Largest>
void unpool_channels(const PoolBackward& task, Index row, Index y, Index sample, Index first) {
    const hn::CappedTag<float, Width> d;
    const Sliding across = Sliding::across(task.window);
    const Index channels = task.delta.channels();
    const Index end = channels - (channels - first) % Width;
    const Range all = task.input_gradient.box.columns;
    const Index outputs = task.delta.box.columns.end;
    const float* delta = task.delta.at(row, sample, 0);
    const float* winners = Largest ? task.winners + (delta - task.delta.data) : nullptr;
    float* line = task.input_gradient.at(y, sample, 0);
    const auto area = hn::Set(d, static_cast<float>(task.window.kernel.size()));
    const Index row_tap = (y - Sliding::down(task.window).first_input(row)) * across.kernel;
    for (Index column = 0; first < end && column < outputs; ++column) {
        const Range columns = intersect(across.inputs(column), all);
        for (Index x = columns.begin; x < columns.end; ++x) {
            const auto tap =
                hn::Set(d, static_cast<float>(row_tap + x - across.first_input(column)));
            for (Index c = first; c < end; c += Width) {
                auto share = hn::LoadU(d, delta + column * channels + c);
                share = Largest
                            ? hn::IfThenElseZero(
                                  hn::Eq(hn::LoadU(d, winners + column * channels + c), tap), share)
                            : hn::Div(share, area);
                hn::StoreU(hn::Add(hn::LoadU(d, line + x * channels + c), share), d,
                           line + x * channels + c);
            }
        }
    }
    if constexpr (Width > 1) {
        if (end < channels) unpool_channels<Width / 2, Largest>(task, row, y, sample, end);
    }
}

inline void pool_line(const PoolForward& task, Index row, Index sample) {
    (task.winners != nullptr ? pool_channels<lanes, true> : pool_channels<lanes, false>)(task, row,
                                                                                         sample, 0);
}

inline void unpool_line(const PoolBackward& task, Index row, Index y, Index sample) {
    (task.winners != nullptr ? unpool_channels<lanes, true>
                             : unpool_channels<lanes, false>)(task, row, y, sample, 0);
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
