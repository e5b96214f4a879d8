// Attention in blocks of 64 queries. Only one block's scores exist at a time, and all the products
// are register tiles.

#include "backend/openmp/blocking.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/sequence_parts.hpp"
#include "backend/openmp/softmax.hpp"

namespace ganglion {
namespace {

/// One thread's work on one sequence, with the keys and values of one group.
class GroupAttention {
public:
    GroupAttention(const AttentionArrays& task, const Kernels& kernels, Index head,
                   const Sequence& sequence, Scratch& scratch)
        : task_(task),
          kernels_(kernels),
          sequence_(sequence),
          first_held_(keys_of({0, 1}).begin),
          key_count_(sequence.first_position + sequence.length - first_held_),
          pitch_(round_up(task.size, kernels.lanes)) {
        float* next = scratch.floats(key_count_ * (4 * pitch_ + 2 * widest) + 4 * widest * pitch_);
        const auto take = [&](Index floats) { return std::exchange(next, next + floats); };
        for (float** rows : {&keys_, &values_, &key_sums_, &value_sums_})
            *rows = take(key_count_ * pitch_);
        for (float** rows : {&queries_, &deltas_, &turned_, &sums_}) *rows = take(widest * pitch_);
        block_.scores = take(key_count_ * widest);
        block_.slopes = take(key_count_ * widest);
        block_.scale = task.scale;
        block_.window = static_cast<int>(task.window);

        const Index longest = std::max(task.size, widest);
        consecutive_ = scratch.offsets(longest + key_count_);
        by_key_ = consecutive_ + longest;
        std::iota(consecutive_, by_key_, 0);
        for (Index key = 0; key < key_count_; ++key) by_key_[key] = key * pitch_;
        kernels.transpose(task.keys_of(head, sequence) + first_held_, task.key_stride, keys_,
                          pitch_, task.size, key_count_);
        kernels.transpose(task.values_of(head, sequence) + first_held_, task.key_stride, values_,
                          pitch_, task.size, key_count_);
    }

    void forward(Index head) {
        for (Index first = 0; first < sequence_.length; first += widest) {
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
            for (Index first = 0; first < sequence_.length; first += widest)
                backward_block(task, head, first);
        }
        float* out = task.gradient + task.queries_at(end - 1) + sequence_.first_token;
        for (const float* sums : {key_sums_, value_sums_}) {
            out += task.size * task.tokens();
            kernels_.transpose(sums, pitch_, out, task.tokens(), key_count_, task.size);
        }
    }

private:
    static constexpr Index widest = ScoreBlock::widest;

    /// The keys that some queries see, from the start of one of dropout's draws.
    Range keys_of(Range queries) const {
        const Range seen = task_.seen_by(sequence_, queries);
        return {seen.begin - seen.begin % 4, seen.end};
    }

    /// Packs the block's queries, and computes their scores.
    void start_block(Index head, Index first) {
        count_ = std::min(widest, sequence_.length - first);
        token_ = sequence_.first_token + first;
        const Range seen = keys_of({first, first + count_});
        first_key_ = seen.begin;
        block_.width = static_cast<int>(round_up(count_, kernels_.lanes));
        block_.keys = static_cast<int>(seen.size());
        block_.first_hidden = static_cast<int>(task_.seen_by(sequence_, first).end - seen.begin);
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
                const auto bits = task_.dropout.draw(head, token_ + i, first_key_ + first);
                for (Index key = first; key < std::min<Index>(first + 4, block_.keys); ++key)
                    weights[key * widest + i] =
                        task_.dropout.apply(weights[key * widest + i], bits[key - first]);
            }
        }
    }

    /// Where the block's first key lies in an array [key][pitch].
    Index first_row() const { return (first_key_ - first_held_) * pitch_; }

    /// [key][pitch] times [size][widest] gives [key][widest].
    void sum_over_features(const float* rows, const float* packed, float* out) const {
        multiply({.a = rows + first_row(),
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
        multiply({.a = rows + first_row(),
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
                  .out = sums + first_row(),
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
    Sequence sequence_;
    Index first_held_;  ///< the position of the first key that the arrays have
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
    Index count_ = 0;      ///< the block's queries
    Index token_ = 0;      ///< the first of them
    Index first_key_ = 0;  ///< the first position that they see
};

/// Calls body(attention, heads) for each sequence, and for each of `units` equal runs of heads.
template <class Body>
void for_each_sequence(Team& team, const Kernels& kernels, const AttentionArrays& task,
                       const std::vector<SequencePart>& all, Index units, Body body) {
    const Index count = std::ssize(all);
    const Index work =
        task.heads() * score_count(task, all, task.tokens(), 16) * (2 * task.size + 32);
    team.run(units * count, work, [&](Index number, Scratch& scratch) {
        const Range heads = even_part(task.heads(), units, number / count);
        body(GroupAttention(task, kernels, heads.begin, all[number % count].sequence, scratch),
             heads);
    });
}

}  // namespace

void OpenmpBackend::compute(const AttentionForward& task) {
    // A group's heads share one copy of its keys, unless that leaves the threads too few tasks.
    const std::vector<SequencePart> all = parts_of_sequences(task, task.tokens());
    const bool has_many = task.groups * std::ssize(all) >= 4 * team_.size();
    for_each_sequence(team_, kernels_, task, all, has_many ? task.groups : task.heads(),
                      [](GroupAttention attention, Range heads) {
                          for (Index head = heads.begin; head < heads.end; ++head)
                              attention.forward(head);
                      });
}

void OpenmpBackend::compute(const AttentionBackward& task) {
    for_each_sequence(team_, kernels_, task, parts_of_sequences(task, task.tokens()), task.groups,
                      [&](GroupAttention attention, Range heads) {
                          attention.backward(task, heads.begin / task.group_heads);
                      });
}

}  // namespace ganglion
