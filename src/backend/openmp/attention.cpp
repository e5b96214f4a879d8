// Attention on a strip of queries at a time, which is one register tile wide. Only the scores of a
// few strips exist at once, and each strip has only the keys that it sees.

#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/sequence_parts.hpp"
#include "backend/openmp/softmax.hpp"
#include "backend/openmp/tiler.hpp"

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
          keys_(task.keys_of(head, sequence)),
          values_(task.values_of(head, sequence)),
          held_(keys_of({0, sequence.length})),
          strip_floats_(held_.size() * pitch_ + 16) {
        const Index strips = block_queries / pitch_;
        float* next = scratch.floats(4 * held_.size() * features_ + 2 * strips * strip_floats_ +
                                     4 * block_queries * features_);
        const auto take = [&](Index floats) { return std::exchange(next, next + floats); };
        for (float** rows : {&turned_keys_, &turned_values_, &key_sums_, &value_sums_})
            *rows = take(held_.size() * features_);
        for (float** rows : {&queries_, &deltas_, &sums_, &turned_})
            *rows = take(block_queries * features_);
        for (float** all : {&scores_, &slopes_}) *all = take(strips * strip_floats_);
        strip_.scale = task.scale;
        strip_.window = static_cast<int>(task.window);

        const Index longest = std::max(task.size, held_.size());
        consecutive_ = scratch.offsets(longest + block_queries);
        by_query_ = consecutive_ + longest;
        std::iota(consecutive_, by_query_, 0);
        for (Index query = 0; query < block_queries; ++query)
            by_query_[query] = query / pitch_ * strip_floats_ + query % pitch_;
        if (!has_one_query()) turn(keys_, turned_keys_);
    }

    void forward(Index head) {
        for (Index first = 0; first < sequence_.length; first += pitch_) {
            start_strip(head, first, keys_of({first, first + 1}).begin, 0);
            kernels_.softmax(strip_);
            drop(strip_.scores, head);
            sum_over_keys(values_, strip_.scores, sums_, pitch_);
            const Index query = head * task_.tokens() + token_;
            std::copy_n(strip_.largest.begin(), count_, task_.largest + query);
            std::copy_n(strip_.inverse.begin(), count_, task_.inverse + query);
            for (Index f = 0; f < task_.size; ++f) {
                float* const out = task_.output + (head * task_.size + f) * task_.tokens() + token_;
                for (Index i = 0; i < count_; ++i)
                    out[i] = sums_[f * pitch_ + i] * strip_.inverse[i];
            }
        }
    }

    void backward(const AttentionBackward& task, Index group) {
        turn(values_, turned_values_);
        std::fill_n(key_sums_, 2 * held_.size() * features_, 0.0F);  // and value_sums_
        std::fill_n(turned_, block_queries * features_, 0.0F);
        const Index end = (group + 1) * task.group_heads;
        for (Index head = end - task.group_heads; head < end; ++head) {
            for (Index first = 0; first < sequence_.length; first += block_queries)
                backward_block(task, head,
                               {first, std::min<Index>(first + block_queries, sequence_.length)});
        }
        float* out = task.gradient + task.queries_at(end - 1) + sequence_.first_token;
        for (const float* sums : {key_sums_, value_sums_}) {
            out += task.size * task.tokens();
            kernels_.transpose(sums, features_, out, task.tokens(), held_.size(), task.size);
        }
    }

private:
    /// The backward pass adds this many queries at a time to the sums of the keys and the values.
    static constexpr Index block_queries = 64;

    /// As in generating. The lanes then hold keys or features, since there are no queries to fill
    /// them.
    bool has_one_query() const {
        return sequence_.length == 1 && kernels_.narrow_samples > 0 &&
               task_.size % NarrowChains::unit == 0;
    }

    /// The keys that some queries see, from the start of one of dropout's draws.
    Range keys_of(Range queries) const {
        const Range seen = task_.seen_by(sequence_, queries);
        return {seen.begin - seen.begin % 4, seen.end};
    }

    /// Copies the keys or the values as [key][feature].
    void turn(const float* from, float* to) const {
        kernels_.transpose(from + held_.begin, task_.key_stride, to, features_, task_.size,
                           held_.size());
    }

    /// Computes the scores of the queries from `first` on, as strip number `place` of their block.
    void start_strip(Index head, Index first, Index first_key, Index place) {
        count_ = std::min(pitch_, sequence_.length - first);
        token_ = sequence_.first_token + first;
        first_key_ = first_key;
        strip_.scores = scores_ + place * strip_floats_;
        strip_.slopes = slopes_ + place * strip_floats_;
        strip_.width = static_cast<int>(round_up(count_, kernels_.lanes));
        strip_.keys = static_cast<int>(keys_of({first, first + count_}).end - first_key);
        strip_.first_hidden = static_cast<int>(task_.seen_by(sequence_, first).end - first_key);
        pack(task_.qkv + task_.queries_at(head), queries_);
        if (!has_one_query()) return sum_over_features(turned_keys_, queries_, strip_.scores);
        for (Index f = 0; f < task_.size; ++f) turned_[f] = queries_[f * pitch_];
        multiply({.a = turned_,
                  .a_offsets = consecutive_,
                  .b = keys_ + first_key,
                  .b_term = task_.key_stride,
                  .terms = task_.size,
                  .out = turned_keys_},
                 1, strip_.keys);
        kernels_.pack_rows(turned_keys_, 1, strip_.scores, pitch_, strip_.keys, 1);
    }

    void backward_block(const AttentionBackward& task, Index head, Range queries) {
        const Index start = head * task.size * task.tokens();
        for (Index first = queries.begin; first < queries.end; first += pitch_) {
            start_strip(head, first, keys_of(queries).begin, (first - queries.begin) / pitch_);
            pack(task.delta + start, deltas_);
            pack(task.output + start, sums_);
            const Index query = head * task.tokens() + token_;
            std::copy_n(task.largest + query, count_, strip_.largest.begin());
            std::copy_n(task.inverse + query, count_, strip_.inverse.begin());
            sum_over_features(turned_values_, deltas_, strip_.slopes);
            drop(strip_.slopes, head);
            kernels_.softmax_backward(strip_, deltas_, sums_, task.size);
            drop(strip_.scores, head);
            sum_over_keys(keys_, strip_.slopes, task.gradient + task.queries_at(head) + token_,
                          task.tokens());
        }
        add_over_queries(queries, slopes_, task.qkv + task.queries_at(head), key_sums_);
        add_over_queries(queries, scores_, task.delta + start, value_sums_);
    }

    /// Copies the strip's columns of one head into [feature][pitch].
    void pack(const float* head, float* to) const {
        kernels_.pack_rows(head + token_, task_.tokens(), to, pitch_, task_.size, count_);
    }

    void drop(float* weights, Index head) const {
        if (task_.dropout.threshold == 0) return;
        for (Index first = 0; first < strip_.keys; first += 4) {
            for (Index i = 0; i < count_; ++i) {
                const auto bits = task_.dropout.draw(head, token_ + i, first_key_ + first);
                for (Index key = first; key < std::min<Index>(first + 4, strip_.keys); ++key)
                    weights[key * pitch_ + i] =
                        task_.dropout.apply(weights[key * pitch_ + i], bits[key - first]);
            }
        }
    }

    /// [key][feature] times [feature][pitch] gives [key][pitch].
    void sum_over_features(const float* rows, const float* packed, float* out) {
        multiply({.a = rows + (first_key_ - held_.begin) * features_,
                  .a_row = features_,
                  .a_offsets = consecutive_,
                  .b = packed,
                  .b_term = pitch_,
                  .terms = task_.size,
                  .out = out,
                  .out_row = pitch_},
                 strip_.keys, strip_.width);
    }

    /// [feature][key] times [key][pitch] gives [feature][query].
    void sum_over_keys(const float* features, const float* weights, float* out, Index out_row) {
        if (has_one_query()) {
            for (Index key = 0; key < strip_.keys; ++key) turned_keys_[key] = weights[key * pitch_];
            std::fill_n(turned_, task_.size, 0.0F);
            kernels_.narrow[1]({features + first_key_, features, task_.key_stride, task_.size,
                                strip_.keys, turned_keys_, turned_});
            for (Index f = 0; f < task_.size; ++f) out[f * out_row] = turned_[f] + 0.0F;
            return;
        }
        multiply({.a = features + first_key_,
                  .a_row = task_.key_stride,
                  .a_offsets = consecutive_,
                  .b = weights,
                  .b_term = pitch_,
                  .terms = strip_.keys,
                  .out = out,
                  .out_row = out_row},
                 task_.size, count_);
    }

    /// The block's [key][query] times a head's [feature][query] is added to [key][feature].
    void add_over_queries(Range queries, const float* weights, const float* head, float* sums) {
        kernels_.transpose(head + sequence_.first_token + queries.begin, task_.tokens(), turned_,
                           features_, task_.size, queries.size());
        // The keys that a strip is the first to see take terms from it and from the later ones.
        constexpr Index together = 48;
        Index key = first_key_;
        for (Index skipped = 0; skipped < queries.size(); skipped += pitch_) {
            const Index end =
                keys_of(intersect(Range{skipped, skipped + pitch_}.shifted(queries.begin), queries))
                    .end;
            for (Index rows = 0; key < end; key += rows) {
                rows = std::min(together, end - key);
                float* const out = sums + (key - held_.begin) * features_;
                tiler_.expect(rows, Strips(kernels_, features_));
                if (key + rows < end)
                    tiler_.prefetcher.add(out, {rows * features_, rows * features_});
                multiply({.a = weights + (key - first_key_) * pitch_,
                          .a_row = pitch_,
                          .a_offsets = by_query_ + skipped,
                          .b = turned_ + skipped * features_,
                          .b_term = features_,
                          .terms = queries.size() - skipped,
                          .resumes = true,
                          .out = out,
                          .out_row = features_},
                         rows, features_);
            }
        }
    }

    /// Covers a product of one leaf with tiles.
    void multiply(Tile whole, Index rows, Index columns) {
        whole.leaf = whole.terms;
        tiler_.cover(whole, rows, Strips(kernels_, columns), Tiler::unpacked);
    }

    const AttentionArrays& task_;
    const Kernels& kernels_;
    Tiler tiler_{kernels_};
    Sequence sequence_;
    Index pitch_ = kernels_.vectors * kernels_.lanes;        ///< the queries of a strip
    Index features_ = round_up(task_.size, kernels_.lanes);  ///< of a head, with padding
    // These are [feature][key], in the task's arrays.
    const float* keys_;
    const float* values_;
    Range held_;  ///< the positions of the keys that the queries see
    Index strip_floats_;

    // These are [key][feature].
    float* turned_keys_ = nullptr;
    float* turned_values_ = nullptr;
    float* key_sums_ = nullptr;
    float* value_sums_ = nullptr;
    // These are [strip][key][pitch].
    float* scores_ = nullptr;
    float* slopes_ = nullptr;
    // These are [feature][pitch], but for `turned_`, which is [query of a block][feature].
    float* queries_ = nullptr;
    float* deltas_ = nullptr;
    float* sums_ = nullptr;
    float* turned_ = nullptr;
    Index* consecutive_ = nullptr;
    Index* by_query_ = nullptr;

    ScoreStrip strip_;
    Index count_ = 0;      ///< the strip's queries
    Index token_ = 0;      ///< the first of them
    Index first_key_ = 0;  ///< the position of its first row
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
