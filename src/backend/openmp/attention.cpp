// Attention in blocks of 64 queries. Only one block's scores exist at a time, and all the products
// are register tiles.

#include "backend/openmp/blocking.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/softmax.hpp"

namespace ganglion {
namespace {

/// One thread's work on one sample, with the keys and values of one group.
class GroupAttention {
public:
    GroupAttention(const AttentionArrays& task, const Kernels& kernels, Index head, Index sample,
                   Scratch& scratch)
        : task_(task),
          kernels_(kernels),
          sample_(sample),
          key_count_(task.first_position + task.length),
          pitch_(round_up(task.size, kernels.lanes)) {
        float* next = scratch.floats(key_count_ * (4 * pitch_ + 2 * widest) + 4 * widest * pitch_);
        const auto take = [&](Index floats) { return std::exchange(next, next + floats); };
        for (float** rows : {&keys_, &values_, &key_sums_, &value_sums_})
            *rows = take(key_count_ * pitch_);
        for (float** rows : {&queries_, &deltas_, &turned_, &sums_}) *rows = take(widest * pitch_);
        block_.scores = take(key_count_ * widest);
        block_.slopes = take(key_count_ * widest);
        block_.scale = task.scale;

        const Index longest = std::max(task.size, widest);
        consecutive_ = scratch.offsets(longest + key_count_);
        by_key_ = consecutive_ + longest;
        std::iota(consecutive_, by_key_, 0);
        for (Index key = 0; key < key_count_; ++key) by_key_[key] = key * pitch_;
        kernels.transpose(task.keys_of(head, sample), task.key_stride(), keys_, pitch_, task.size,
                          key_count_);
        kernels.transpose(task.values_of(head, sample), task.key_stride(), values_, pitch_,
                          task.size, key_count_);
    }

    void forward(Index head) {
        for (Index first = 0; first < task_.length; first += widest) {
            start_block(head, first);
            kernels_.softmax(block_);
            drop(block_.scores, head);
            sum_over_keys(values_, block_.scores);
            const Index query = head * task_.tokens() + token_;
            std::copy_n(block_.largest.begin(), count_, task_.largest + query);
            std::copy_n(block_.inverse.begin(), count_, task_.inverse + query);
            for (Index f = 0; f < task_.size; ++f) {
                float* const out = task_.output + (head * task_.size + f) * task_.tokens() + token_;
                for (Index i = 0; i < count_; ++i)
                    out[i] = sums_[f * widest + i] * block_.inverse[i];
            }
        }
    }

    void backward(const AttentionBackward& task, Index group) {
        std::fill_n(key_sums_, 2 * key_count_ * pitch_, 0.0F);  // and value_sums_
        std::fill_n(turned_, widest * pitch_, 0.0F);
        const Index end = (group + 1) * task.group_heads;
        for (Index head = end - task.group_heads; head < end; ++head) {
            for (Index first = 0; first < task.length; first += widest)
                backward_block(task, head, first);
        }
        float* out = task.gradient + task.queries_at(end - 1) + sample_ * task.length;
        for (const float* sums : {key_sums_, value_sums_}) {
            out += task.size * task.tokens();
            kernels_.transpose(sums, pitch_, out, task.tokens(), key_count_, task.size);
        }
    }

private:
    static constexpr Index widest = ScoreBlock::widest;

    /// Packs the block's queries, and computes their scores.
    void start_block(Index head, Index first) {
        count_ = std::min(widest, task_.length - first);
        token_ = sample_ * task_.length + first;
        block_.width = static_cast<int>(round_up(count_, kernels_.lanes));
        block_.keys = static_cast<int>(task_.visible(first + count_ - 1));
        block_.first_hidden = static_cast<int>(task_.visible(first));
        pack(task_.qkv + task_.queries_at(head), queries_);
        sum_over_features(keys_, queries_, block_.scores);
    }

    void backward_block(const AttentionBackward& task, Index head, Index first) {
        start_block(head, first);
        const Index start = head * task.size * task.tokens();
        pack(task.delta + start, deltas_);
        pack(task.output + start, sums_);
        std::copy_n(task.largest + head * task.tokens() + token_, count_, block_.largest.begin());
        std::copy_n(task.inverse + head * task.tokens() + token_, count_, block_.inverse.begin());
        sum_over_features(values_, deltas_, block_.slopes);
        drop(block_.slopes, head);
        kernels_.softmax_backward(block_, deltas_, sums_, task.size);
        drop(block_.scores, head);

        sum_over_keys(keys_, block_.slopes);
        for (Index f = 0; f < task.size; ++f)
            std::copy_n(sums_ + f * widest, count_,
                        task.gradient + task.queries_at(head) + f * task.tokens() + token_);
        add_over_queries(block_.slopes, queries_, key_sums_);
        add_over_queries(block_.scores, deltas_, value_sums_);
    }

    /// Copies the block's columns of one head into [size][widest].
    void pack(const float* head, float* to) const {
        for (Index f = 0; f < task_.size; ++f, to += widest) {
            std::copy_n(head + f * task_.tokens() + token_, count_, to);
            std::fill(to + count_, to + block_.width, 0.0F);
        }
    }

    void drop(float* weights, Index head) const {
        if (task_.dropout.threshold == 0) return;
        for (Index first = 0; first < block_.keys; first += 4) {
            for (Index i = 0; i < count_; ++i) {
                const auto bits = task_.dropout.draw(head, token_ + i, first);
                for (Index key = first; key < std::min<Index>(first + 4, block_.keys); ++key)
                    weights[key * widest + i] =
                        task_.dropout.apply(weights[key * widest + i], bits[key - first]);
            }
        }
    }

    /// [key][pitch] times [size][widest] gives [key][widest].
    void sum_over_features(const float* rows, const float* packed, float* out) const {
        multiply({.a = rows,
                  .a_row = pitch_,
                  .a_offsets = consecutive_,
                  .b = packed,
                  .b_term = widest,
                  .terms = task_.size,
                  .out = out,
                  .out_row = widest},
                 block_.keys, block_.width);
    }

    /// [key][pitch] times [key][widest] gives [size][widest], in `sums_`.
    void sum_over_keys(const float* rows, const float* weights) const {
        multiply({.a = rows,
                  .a_row = 1,
                  .a_offsets = by_key_,
                  .b = weights,
                  .b_term = widest,
                  .terms = block_.keys,
                  .out = sums_,
                  .out_row = widest},
                 task_.size, block_.width);
    }

    /// [key][widest] times [size][widest] is added to [key][pitch].
    void add_over_queries(const float* weights, const float* packed, float* sums) const {
        kernels_.transpose(packed, widest, turned_, pitch_, task_.size, count_);
        multiply({.a = weights,
                  .a_row = widest,
                  .a_offsets = consecutive_,
                  .b = turned_,
                  .b_term = pitch_,
                  .terms = count_,
                  .out = sums,
                  .out_row = pitch_,
                  .resumes = true},
                 block_.keys, pitch_);
    }

    /// Covers a product of one leaf with tiles.
    void multiply(const Tile& whole, Index rows, Index columns) const {
        const Parts strips(columns / kernels_.lanes, kernels_.vectors);
        Tile tile = whole;
        tile.leaf = whole.terms;
        tile.prefetch = reinterpret_cast<const char*>(whole.b);
        for (Index strip = 0; strip < strips.size(); ++strip) {
            const Index column = strips[strip].begin * kernels_.lanes;
            const Tiles& tiles = kernels_.tiles(strips[strip].size(), whole.a_row);
            const Parts groups(rows, tiles.tallest);
            tile.b = whole.b + column;
            for (Index group = 0; group < groups.size(); ++group) {
                tile.a = whole.a + groups[group].begin * whole.a_row;
                tile.out = whole.out + groups[group].begin * whole.out_row + column;
                tiles.with_rows[groups[group].size()](tile);
            }
        }
    }

    const AttentionArrays& task_;
    const Kernels& kernels_;
    Index sample_;
    Index key_count_;
    Index pitch_;  ///< a head's size, rounded up to whole vectors

    // These are [key][pitch].
    float* keys_ = nullptr;
    float* values_ = nullptr;
    float* key_sums_ = nullptr;
    float* value_sums_ = nullptr;
    // These are [size][widest], but for `turned_`, which is [widest][pitch].
    float* queries_ = nullptr;
    float* deltas_ = nullptr;
    float* sums_ = nullptr;
    float* turned_ = nullptr;
    Index* consecutive_ = nullptr;
    Index* by_key_ = nullptr;

    ScoreBlock block_;
    Index count_ = 0;  ///< the block's queries
    Index token_ = 0;  ///< the first of them
};

Index attention_work(const AttentionArrays& task) {
    return task.heads() * task.samples * std::max<Index>(task.length, 16) *
           task.visible(task.length / 2) * (2 * task.size + 32);
}

}  // namespace

void OpenmpBackend::compute(const AttentionForward& task) {
    team_.run(task.heads() * task.samples, attention_work(task), [&](Index part, Scratch& scratch) {
        const Index head = part / task.samples;
        GroupAttention(task, kernels_, head, part % task.samples, scratch).forward(head);
    });
}

void OpenmpBackend::compute(const AttentionBackward& task) {
    team_.run(
        task.groups * task.samples, 2 * attention_work(task), [&](Index part, Scratch& scratch) {
            const Index group = part / task.samples;
            GroupAttention(task, kernels_, group * task.group_heads, part % task.samples, scratch)
                .backward(task, group);
        });
}

}  // namespace ganglion
