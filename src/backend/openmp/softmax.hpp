#pragma once

// The softmax of a strip of attention's queries. Each query has a vector lane, so the inner loops
// run over queries.

#include <algorithm>

#include "backend/attention.hpp"

namespace ganglion {

/// The scores of as many queries as a register tile has columns, which is their pitch.
struct ScoreStrip {
    static constexpr int widest = 64;
    using Lanes = std::array<float, widest>;

    int width = 0;         ///< the queries, rounded up to whole vectors
    int keys = 0;          ///< from the first that any query sees, to the last
    int first_hidden = 0;  ///< query i sees the keys below first_hidden + i,
    int window = 0;        ///< and at most this many of them
    float scale = 1;
    float* scores = nullptr;  ///< [key][pitch], before their scaling
    float* slopes = nullptr;  ///< [key][pitch]
    Lanes largest{};
    Lanes inverse{};

    /// The queries that see a key are those from `first` up to `end`.
    struct Viewers {
        int first;
        int end;

        bool contains(int query) const {
            return static_cast<unsigned>(query - first) < static_cast<unsigned>(end - first);
        }
    };
    Viewers viewers_of(Index key) const {
        const int first = static_cast<int>(key) - first_hidden + 1;
        return {first, first + std::min(window, std::max(widest - first, 0))};
    }
};

/// Turns the scores into exponentials, and fills `largest` and `inverse`.
template <Index Pitch>
inline void find_weights(ScoreStrip& strip, int width) {
    const float scale = strip.scale;
    std::array<float, Pitch> top;
    std::array<float, Pitch> total{};
    top.fill(-INFINITY);
    for (Index key = 0; key < strip.keys; ++key) {
        const float* const row = strip.scores + key * Pitch;
        const ScoreStrip::Viewers viewers = strip.viewers_of(key);
#pragma omp simd
        for (int i = 0; i < width; ++i) {
            const float score = row[i] * scale;
            const float higher = score > top[i] ? score : top[i];
            top[i] = viewers.contains(i) ? higher : top[i];
        }
    }
    for (Index key = 0; key < strip.keys; ++key) {
        float* const row = strip.scores + key * Pitch;
        const ScoreStrip::Viewers viewers = strip.viewers_of(key);
#pragma omp simd
        for (int i = 0; i < width; ++i) {
            const float weight = softmax_exp(row[i] * scale - top[i]);
            row[i] = viewers.contains(i) ? weight : 0.0F;
            total[i] += row[i];
        }
    }
    std::copy_n(top.begin(), width, strip.largest.begin());
    for (int i = 0; i < width; ++i) strip.inverse[i] = 1 / total[i];
}

/// Turns the scores into weights, and the weights' gradients in `slopes` into the scores'.
/// `deltas` and `outputs` are [size][pitch].
template <Index Pitch>
inline void find_slopes(const ScoreStrip& strip, int width, const float* deltas,
                        const float* outputs, Index size) {
    const ScoreStrip known = strip;  // a copy, which no store can change
    std::array<float, Pitch> means{};
    for (Index at = 0; at < size * Pitch; at += Pitch) {
#pragma omp simd
        for (int i = 0; i < width; ++i)
            means[i] = std::fma(deltas[at + i], outputs[at + i], means[i]);
    }
    for (Index key = 0; key < known.keys; ++key) {
        float* __restrict const row = known.scores + key * Pitch;
        float* __restrict const slopes = known.slopes + key * Pitch;
        const ScoreStrip::Viewers viewers = known.viewers_of(key);
#pragma omp simd
        for (int i = 0; i < width; ++i) {
            const float weight =
                softmax_exp(row[i] * known.scale - known.largest[i]) * known.inverse[i];
            const float slope = weight * (slopes[i] - means[i]) * known.scale;
            row[i] = viewers.contains(i) ? weight : 0.0F;
            slopes[i] = viewers.contains(i) ? slope : 0.0F;
        }
    }
}

}  // namespace ganglion
