// Compiled once for each SIMD target, by kernels.cpp. The loops are vectorised over channels.
#if defined(GANGLION_POOL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_POOL_INL
#undef GANGLION_POOL_INL
#else
#define GANGLION_POOL_INL
#endif

#include "backend/openmp/vector-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

/// Pools `Width` channels at a time, starting at `first`. The remainder uses a narrower vector.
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

/// Whether this is 2 x 2 max pooling with stride 2, a common case that has its own loops.
inline bool is_halving(const SlidingWindow& window, const float* winners, Index channels) {
    return winners != nullptr && channels % lanes == 0 && window.kernel == 2 &&
           window.stride == 2 && window.padding == 0;
}

inline void halve(const PoolForward& task, Index row, Index sample) {
    const Tag d;
    const Index channels = task.output.channels();
    const std::array<Index, 4> places{0, channels, task.input.row_stride(),
                                      task.input.row_stride() + channels};
    const float* in = task.input.at(2 * row, sample, 0);
    float* out = task.output.at(row, sample, 0);
    float* winners = task.winners + (out - task.output.data);
    for (const float* end = out + task.output.sample_stride(); out != end; in += channels) {
        for (Index c = 0; c < channels; c += lanes, in += lanes, out += lanes, winners += lanes) {
            Vector value = hn::LoadU(d, in);
            Vector winner = hn::Zero(d);
            for (int tap = 1; tap < 4; ++tap) {
                const Vector input = hn::LoadU(d, in + places[tap]);
                const auto wins = hn::AndNot(hn::Le(input, value), hn::Eq(value, value));
                winner = hn::IfThenElse(wins, hn::Set(d, static_cast<float>(tap)), winner);
                value = hn::IfThenElse(wins, input, value);
            }
            hn::StoreU(value, d, out);
            hn::StoreU(winner, d, winners);
        }
    }
}

/// Writes each input's gradient once, with the derivative of a ReLU if `saved` is set.
inline void unhalve(const PoolBackward& task, Index y, Index sample, const float* saved) {
    const Tag d;
    const Index channels = task.delta.channels();
    const Index count = task.delta.sample_stride();
    const float* delta = task.delta.at(y / 2, sample, 0);
    const float* winners = task.winners + (delta - task.delta.data);
    float* line = task.input_gradient.at(y, sample, 0);
    const Vector taps[2] = {hn::Set(d, static_cast<float>(y % 2 * 2)),
                            hn::Set(d, static_cast<float>(y % 2 * 2 + 1))};
    for (Index pixel = 0; pixel < count; pixel += channels) {
        for (Index at = pixel; at < pixel + channels; at += lanes) {
            const Vector share = hn::Add(hn::LoadU(d, delta + at), hn::Zero(d));
            const Vector winner = hn::LoadU(d, winners + at);
            for (int x = 0; x < 2; ++x) {
                const Index place = at + pixel + x * channels;
                auto passes = hn::Eq(winner, taps[x]);
                if (saved != nullptr)
                    passes = hn::AndNot(hn::Le(hn::LoadU(d, saved + place), hn::Zero(d)), passes);
                hn::StoreU(hn::IfThenElseZero(passes, share), d, line + place);
            }
        }
    }
    std::fill(line + 2 * count, line + task.input_gradient.sample_stride(), 0.0F);
}

inline void pool_line(const PoolForward& task, Index row, Index sample) {
    if (is_halving(task.window, task.winners, task.output.channels()))
        return halve(task, row, sample);
    (task.winners != nullptr ? pool_channels<lanes, true> : pool_channels<lanes, false>)(task, row,
                                                                                         sample, 0);
}

HWY_FLATTEN inline void unpool_line(const PoolBackward& task, Index y, Index sample) {
    const Image& gradient = task.input_gradient;
    float* line = gradient.at(y, sample, 0);
    const float* saved = task.fused_derivative == Activation::identity
                             ? nullptr
                             : task.saved + (line - gradient.data);
    const Range rows =
        intersect(Sliding::down(task.window).outputs({y, y + 1}), task.delta.box.rows);
    if (!rows.empty() && is_halving(task.window, task.winners, gradient.channels())) {
        unhalve(task, y, sample, task.fused_derivative == Activation::relu ? saved : nullptr);
        if (task.fused_derivative == Activation::relu) return;
    } else {
        std::fill_n(line, gradient.sample_stride(), 0.0F);
        const auto add =
            task.winners != nullptr ? unpool_channels<lanes, true> : unpool_channels<lanes, false>;
        for (Index row = rows.begin; row < rows.end; ++row) add(task, row, y, sample, 0);
    }
    if (saved != nullptr)
        activate_all_backward(task.fused_derivative, saved, line, gradient.sample_stride());
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
