// Attention in bfloat16. A thread owns a slab's lines of queries, or of keys, in the lanes of its
// vectors, and takes the other side's tokens a block at a time.

#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/rounded_softmax.hpp"
#include "backend/openmp/sequence_parts.hpp"
#include "backend/openmp/slab_filling.hpp"

namespace ganglion {
namespace {

/// Some tokens of one head of one sequence, as [feature][token].
struct HeadTokens {
    const Bfloat16* start;
    Index stride;
    Range tokens;
};

/// Offsets that are `stride` apart.
class EvenOffsets {
public:
    EvenOffsets(Range turns, Index stride) : count_(turns.size()) {
        for (Index i = 0; i < count_; ++i) offsets_[i] = (turns.begin + i) * stride;
    }
    operator std::span<const Index>() const { return std::span(offsets_).first(count_); }

private:
    std::array<Index, Slab::terms> offsets_;
    Index count_;
};

Range piece_of(Range all, Index length, Index number) {
    return intersect(Range{0, length}.shifted(all.begin + number * length), all);
}

/// A thread's work on its own tokens.
class OwnTokens {
public:
    OwnTokens(const RoundedAttention& task, const Kernels& kernels, Scratch& scratch,
              const SequencePart& part)
        : task_(task),
          kernels_(kernels),
          sequence_(part.sequence),
          own_{part.first, part.first + std::min<Index>(part.count(), Slab::lines)} {
        const std::size_t bytes = sizeof(ScoreTile) + (1 + 2 * steps_) * sizeof(Slab) +
                                  (2 * feature_slabs_ + 1) * sizeof(SlabSums);
        tile_ =
            reinterpret_cast<ScoreTile*>(scratch.floats(static_cast<Index>(bytes / sizeof(float))));
        other_ = reinterpret_cast<Slab*>(tile_ + 1);
        sums_ = reinterpret_cast<SlabSums*>(other_ + 1 + 2 * steps_);
        std::fill_n(sums_, 2 * feature_slabs_ + 1, SlabSums{});
        std::fill_n(&tile_->draws[0][0], key_block * ScoreTile::width, 0);
        for (float* numbers : {tile_->ceilings, tile_->inverses, tile_->shifts})
            std::fill_n(numbers, key_block, 0.0F);
    }

    void attend(Index head) {
        ScoreTile& tile = *tile_;
        SlabSums& totals = sums_[2 * feature_slabs_];
        hold(0, queries(head, own_));
        std::fill_n(tile.ceilings, own_.size(), lowest_ceiling);
        for_each_block(keys_seen(), [&](Range block) {
            meet_keys(head, block);
            multiply_heads(0, keys(head, block), tile.scores);
            kernels_.exponentials(task_, tile);
            for (Index slab = 0; slab < feature_slabs_; ++slab) shrink(sums_[slab], Slab::lines);
            shrink(totals, 1);
            add_weighted(0, tile.weights, values(head, block));
            for (auto& term : other_->values) term[0] = 1;
            kernels_.round_slab(*other_, block.size());
            kernels_.round_slab(tile.exponentials, block.size());
            kernels_.multiply_slabs(
                {other_, &tile.exponentials, 1, own_.size(), block.size(), &totals});
        });
        const Index first = head * task_.tokens() + first_token() + own_.begin;
        for (Index i = 0; i < own_.size(); ++i) {
            task_.largest[first + i] = tile.ceilings[i];
            task_.inverse[first + i] = 1 / totals.at[0][i];
        }
        store(0, task_.output + head * task_.size * task_.tokens(),
              [&](Index i) { return task_.inverse[first + i]; });
    }

    void find_query_gradient(const RoundedAttentionBackward& task, Index head) {
        for (Index i = own_.begin; i < own_.end; ++i) task.find_shift(head, first_token() + i);
        read_numbers(task, head, own_);
        hold(0, queries(head, own_));
        hold(1, deltas(task, head, own_));
        for_each_block(keys_seen(), [&](Range block) {
            meet_keys(head, block);
            multiply_heads(0, keys(head, block), tile_->scores);
            multiply_heads(1, values(head, block), tile_->directs);
            kernels_.query_slopes(task, *tile_);
            add_weighted(0, tile_->slopes, keys(head, block));
        });
        store(0, task.gradient + task.queries_at(head), [&](Index) { return task.scale; });
    }

    void find_key_gradient(const RoundedAttentionBackward& task, Index group) {
        const Range heads = Range{0, task.group_heads}.shifted(group * task.group_heads);
        hold(0, keys(heads.begin, own_));
        hold(1, values(heads.begin, own_));
        for (Index head = heads.begin; head < heads.end; ++head) {
            // The queries before the own keys would add zeros, in whole instructions.
            for_each_block(task.seeing(sequence_, own_), [&](Range block) {
                meet_queries(head, block);
                read_numbers(task, head, block);
                multiply_heads(0, queries(head, block), tile_->scores);
                multiply_heads(1, deltas(task, head, block), tile_->directs);
                kernels_.key_slopes(task, *tile_);
                add_weighted(0, tile_->slopes, queries(head, block));
                add_weighted(1, tile_->weights, deltas(task, head, block));
            });
        }
        Bfloat16* const out = task.gradient + task.keys_at(group);
        store(0, out, [&](Index) { return task.scale; });
        store(1, out + task.size * task.tokens(), [](Index) { return 1.0F; });
    }

private:
    Index first_token() const { return sequence_.first_token; }

    /// By the own queries, in whole blocks.
    Range keys_seen() const {
        const Range seen = task_.seen_by(sequence_, own_);
        return {seen.begin - seen.begin % key_block, seen.end};
    }

    HeadTokens queries(Index head, Range tokens) const {
        return {task_.qkv + task_.queries_at(head) + first_token(), task_.tokens(), tokens};
    }
    HeadTokens keys(Index head, Range tokens) const {
        return {task_.keys_of(head, sequence_), task_.key_stride, tokens};
    }
    HeadTokens values(Index head, Range tokens) const {
        return {task_.values_of(head, sequence_), task_.key_stride, tokens};
    }
    HeadTokens deltas(const RoundedAttentionBackward& task, Index head, Range tokens) const {
        return {task.delta + head * task.size * task.tokens() + first_token(), task.tokens(),
                tokens};
    }

    template <class Body>
    void for_each_block(Range all, Body body) {
        for (Index number = 0; number * key_block < all.size(); ++number) {
            const Range block = piece_of(all, key_block, number);
            tile_->others = block.size();
            body(block);
        }
    }

    void note_seen(Index own, Range others, Range block) {
        tile_->first[own] = static_cast<std::int32_t>(others.begin - block.begin);
        tile_->end[own] =
            own < own_.size() ? static_cast<std::int32_t>(others.end - block.begin) : 0;
    }

    /// Notes which of a block's keys each own query sees, and draws their dropout.
    void meet_keys(Index head, Range block) {
        for (Index i = 0; i < ScoreTile::width; ++i) {
            note_seen(i, task_.seen_by(sequence_, own_.begin + i), block);
        }
        draw(head, own_, block, [&](Index query, Index key) { return &tile_->draws[key][query]; });
    }
    void meet_queries(Index head, Range block) {
        for (Index i = 0; i < ScoreTile::width; ++i) {
            note_seen(i, task_.seeing(sequence_, {own_.begin + i, own_.begin + i + 1}), block);
        }
        draw(head, block, own_, [&](Index query, Index key) { return &tile_->draws[query][key]; });
    }
    template <class Place>
    void draw(Index head, Range its_queries, Range its_keys, Place place) const {
        for (Index query = 0; task_.dropout.threshold > 0 && query < its_queries.size(); ++query) {
            for (Index key = 0; key < its_keys.size(); key += 4) {
                const auto four = task_.dropout.draw(
                    head, first_token() + its_queries.begin + query, its_keys.begin + key);
                for (Index i = 0; i < 4; ++i) *place(query, key + i) = four[i];
            }
        }
    }
    void read_numbers(const RoundedAttentionBackward& task, Index head, Range its_queries) {
        const Index first = head * task.tokens() + first_token() + its_queries.begin;
        std::copy_n(task.largest + first, its_queries.size(), tile_->ceilings);
        std::copy_n(task.inverse + first, its_queries.size(), tile_->inverses);
        std::copy_n(task.shifts + first, its_queries.size(), tile_->shifts);
    }

    Slab& held(Index which, Index step) const { return other_[1 + which * steps_ + step]; }
    /// Fills a slab with tokens as its lines, and some of their features as its terms.
    void fill_by_token(Slab& slab, const HeadTokens& from, Range tokens, Index step) const {
        fill_slab(kernels_, slab, from.start, EvenOffsets(tokens, 1),
                  EvenOffsets(piece_of(features_, Slab::terms, step), from.stride));
    }
    /// Keeps one of two sets of own tokens for multiply_heads().
    void hold(Index which, const HeadTokens& own) {
        for (Index step = 0; step < steps_; ++step)
            fill_by_token(held(which, step), own, own_, step);
    }
    void multiply_heads(Index which, const HeadTokens& others, SlabSums (&products)[2]) {
        for (Index half = 0; half * Slab::lines < others.tokens.size(); ++half) {
            const Range tokens = piece_of(others.tokens, Slab::lines, half);
            products[half] = {};
            for (Index step = 0; step < steps_; ++step) {
                fill_by_token(*other_, others, tokens, step);
                kernels_.multiply_slabs({other_, &held(which, step), tokens.size(), own_.size(),
                                         piece_of(features_, Slab::terms, step).size(),
                                         &products[half]});
            }
        }
    }
    /// Adds the other tokens, each times its weight, to one of two sets of sums.
    void add_weighted(Index which, Slab& weights, const HeadTokens& others) {
        kernels_.round_slab(weights, others.tokens.size());
        for (Index slab = 0; slab < feature_slabs_; ++slab) {
            const Range features = piece_of(features_, Slab::lines, slab);
            fill_slab(kernels_, *other_, others.start, EvenOffsets(features, others.stride),
                      EvenOffsets(others.tokens, 1));
            kernels_.multiply_slabs({other_, &weights, features.size(), own_.size(),
                                     others.tokens.size(), &sums_[which * feature_slabs_ + slab]});
        }
    }
    void shrink(SlabSums& sums, Index rows) const {
        for (Index row = 0; row < rows; ++row) {
            for (Index i = 0; i < Slab::lines; ++i) sums.at[row][i] *= tile_->shrinks[i];
        }
    }
    /// `head` is where a head starts in a tensor of tokens.
    template <class Factor>
    void store(Index which, Bfloat16* head, Factor factor) const {
        for (Index f = 0; f < task_.size; ++f) {
            const float* const sums =
                sums_[which * feature_slabs_ + f / Slab::lines].at[f % Slab::lines];
            Bfloat16* const out = head + f * task_.tokens() + first_token() + own_.begin;
            for (Index i = 0; i < own_.size(); ++i) out[i] = Bfloat16::nearest(sums[i] * factor(i));
        }
    }

    const RoundedAttention& task_;
    const Kernels& kernels_;
    Sequence sequence_;
    Range own_;  ///< counted from the sequence's first token
    Range features_{0, task_.size};
    Index steps_ = divide_up(task_.size, Slab::terms);
    Index feature_slabs_ = divide_up(task_.size, Slab::lines);
    ScoreTile* tile_;
    Slab* other_;     ///< and after it those that hold() fills
    SlabSums* sums_;  ///< two sets of [feature][own token], and then the totals of the weights
};

/// Calls body(own tokens, unit) for each slab of tokens, of each sequence, of each head or group.
template <class Body>
void for_own_tokens(Team& team, const Kernels& kernels, const RoundedAttention& task, Index units,
                    Body body) {
    const std::vector<SequencePart> slabs = parts_of_sequences(task, Slab::lines);
    const Index count = std::ssize(slabs);
    const Index work =
        task.heads() * score_count(task, slabs, Slab::lines, 8) * task.size * 4 * slab_cost;
    team.run(units * count, work, [&](Index number, Scratch& scratch) {
        body(OwnTokens(task, kernels, scratch, slabs[number % count]), number / count);
    });
}

}  // namespace

void OpenmpBackend::compute(const RoundedAttentionForward& task) {
    for_own_tokens(team_, kernels_, task, task.heads(),
                   [](OwnTokens own, Index head) { own.attend(head); });
}

void OpenmpBackend::compute(const RoundedAttentionBackward& task) {
    for_own_tokens(team_, kernels_, task, task.heads(),
                   [&](OwnTokens own, Index head) { own.find_query_gradient(task, head); });
    for_own_tokens(team_, kernels_, task, task.groups,
                   [&](OwnTokens own, Index group) { own.find_key_gradient(task, group); });
}

}  // namespace ganglion
