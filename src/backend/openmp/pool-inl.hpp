// Compiled once for each SIMD target, by kernels.cpp. The loops are vectorised over channels.
#if defined(GANGLION_POOL_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_POOL_INL
#undef GANGLION_POOL_INL
#else
#define GANGLION_POOL_INL
#endif

#include "backend/openmp/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

/// Pools `Width` channels at a time, starting at `first`. The remainder uses a narrower vector.
template <Index Width, bool Largest>
void pool_channels(const PoolForward& task, Pixel start, Index first) {
    const hn::CappedTag<float, Width> d;
    const Index channels = task.output.channels();
    const Index end = channels - (channels - first) % Width;
    const auto area = hn::Set(d, static_cast<float>(task.window.area()));
    const auto one = hn::Set(d, 1);
    for (Pixel out = start; first < end && out.column < task.output.box.columns.end; ++out.column) {
        const Region inputs =
            intersect(task.window.inputs(region_of(out)), Region::of(task.input_shape));
        const Pixel corner{inputs.rows.begin, out.sample, inputs.lines.begin, inputs.columns.begin};
        const Index place = task.output.offset(out);
        for (Index c = first; c < end; c += Width) {
            auto value = Largest ? hn::LoadU(d, task.input.at(corner) + c) : hn::Zero(d);
            auto winner = hn::Set(d, window_position(task.window, corner, out));
            for (Pixel in = corner; in.row < inputs.rows.end; ++in.row) {
                for (in.line = corner.line; in.line < inputs.lines.end; ++in.line) {
                    const float* line = task.input.at(in) + c;
                    auto tap = hn::Set(d, window_position(task.window, in, out));
                    for (Index x = 0; x < inputs.columns.size(); ++x, tap = hn::Add(tap, one)) {
                        const auto input = hn::LoadU(d, line + x * channels);
                        const auto wins = hn::AndNot(hn::Le(input, value), hn::Eq(value, value));
                        winner = hn::IfThenElse(wins, tap, winner);
                        value =
                            Largest ? hn::IfThenElse(wins, input, value) : hn::Add(value, input);
                    }
                }
            }
            hn::StoreU(Largest ? value : hn::Div(value, area), d, task.output.data + place + c);
            if (Largest) hn::StoreU(winner, d, task.winners + place + c);
        }
    }
    if constexpr (Width > 1) {
        if (end < channels) pool_channels<Width / 2, Largest>(task, start, end);
    }
}

/// Adds the gradients of the output line that starts at `out` to the input line that starts at
/// `in`.
template <Index Width, bool Largest>
void unpool_channels(const PoolBackward& task, Pixel out, Pixel in, Index first) {
    const hn::CappedTag<float, Width> d;
    const Sliding across = task.window.columns;
    const Index channels = task.delta.channels();
    const Index end = channels - (channels - first) % Width;
    const Range all = task.input_gradient.box.columns;
    const Index outputs = task.delta.box.columns.end;
    const float* delta = task.delta.at(out);
    const float* winners = Largest ? task.winners + task.delta.offset(out) : nullptr;
    float* line = task.input_gradient.at(in);
    const auto area = hn::Set(d, static_cast<float>(task.window.area()));
    const Pixel corner = window_start(task.window, out);
    const Index line_tap = task.window.position(in.row - corner.row, in.line - corner.line, 0);
    for (Index column = 0; first < end && column < outputs; ++column) {
        const Range columns = intersect(across.inputs(column), all);
        for (Index x = columns.begin; x < columns.end; ++x) {
            const auto tap =
                hn::Set(d, static_cast<float>(line_tap + x - across.first_input(column)));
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
        if (end < channels) unpool_channels<Width / 2, Largest>(task, out, in, end);
    }
}

/// Whether this is 2 x 2 max pooling with stride 2, a common case that has its own loops.
inline bool is_halving(const SlidingWindow& window, const float* winners, Index channels) {
    return winners != nullptr && channels % lanes == 0 &&
           window == SlidingWindow{{2, 2}, {}, {2, 2}};
}

inline void halve(const PoolForward& task, Pixel start) {
    const Tag d;
    const Index channels = task.output.channels();
    const std::array<Index, 4> places{0, channels, task.input.row_stride(),
                                      task.input.row_stride() + channels};
    const float* in = task.input.at(window_start(task.window, start));
    float* out = task.output.at(start);
    float* winners = task.winners + (out - task.output.data);
    for (const float* end = out + task.output.line_stride(); out != end; in += channels) {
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
inline void unhalve(const PoolBackward& task, Pixel start, const float* saved) {
    const Index y = start.row;
    const Tag d;
    const Index channels = task.delta.channels();
    const Index count = task.delta.line_stride();
    const float* delta = task.delta.at({y / 2, start.sample, start.line, 0});
    const float* winners = task.winners + (delta - task.delta.data);
    float* line = task.input_gradient.at(start);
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
    std::fill(line + 2 * count, line + task.input_gradient.line_stride(), 0.0F);
}

HWY_FLATTEN inline void pool_line(const PoolForward& task, Pixel start) {
    if (is_halving(task.window, task.winners, task.output.channels())) return halve(task, start);
    if (task.winners != nullptr) return pool_channels<lanes, true>(task, start, 0);
    pool_channels<lanes, false>(task, start, 0);
}

HWY_FLATTEN inline void unpool_line(const PoolBackward& task, Pixel start) {
    const Image& gradient = task.input_gradient;
    float* line = gradient.at(start);
    const float* saved = task.fused_derivative == Activation::identity
                             ? nullptr
                             : task.saved.data + gradient.offset(start);
    const Region readers = intersect(task.window.outputs(region_of(start)), task.delta.region());
    if (!readers.rows.empty() && is_halving(task.window, task.winners, gradient.channels())) {
        unhalve(task, start, task.fused_derivative == Activation::relu ? saved : nullptr);
        if (task.fused_derivative == Activation::relu) return;
    } else {
        std::fill_n(line, gradient.line_stride(), 0.0F);
        const auto add =
            task.winners != nullptr ? unpool_channels<lanes, true> : unpool_channels<lanes, false>;
        for (Index row = readers.rows.begin; row < readers.rows.end; ++row) {
            for (Index z = readers.lines.begin; z < readers.lines.end; ++z)
                add(task, {row, start.sample, z, 0}, start, 0);
        }
    }
    if (saved != nullptr)
        activate_backward(task.fused_derivative, saved, line, gradient.line_stride());
}

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
