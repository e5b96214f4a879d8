#pragma once

// The formulas of embeddings, of rotary positions and of the cache of keys. Tensors are
// [feature][token].

#include <cmath>

#include "backend/dense_tasks.hpp"
#include "backend/sequence.hpp"

namespace ganglion {

/// Gives each token its row of the weights, or zeros if another rank has that row.
template <class Weight>
struct LookUp {
    Operand<const std::int32_t> tokens;
    Index count;
    Operand<const Weight> weights;
    MatrixOrder order;
    Range rows;
    StoredOut out;

    GANGLION_EVERYWHERE void operator()(Index feature, Index i) const {
        const Index token = tokens[i];
        out.set(feature * count + i, rows.contains(token)
                                         ? weights[order.at(token - rows.begin, feature)] + 0.0F
                                         : 0.0F);
    }

    static constexpr const char* name = "look_up";
    void operands(const auto& visit) { visit.reads(weights, tokens).writes(out); }
};

/// The adjoint of LookUp. It adds up the columns of equal tokens in place, and adds each total to
/// its row of the gradient.
struct AddToRows {
    /// The first value is the number of different tokens, and a Map may have
    /// more columns than that. Then come four for each token: its row, the column that ends with
    /// the total, and the start and end of its additions in this array. An addition is two columns,
    /// of which the second is added to the first.
    Operand<const std::int32_t> plan;
    Out delta;
    Index count;
    Out gradient;
    MatrixOrder order;

    GANGLION_EVERYWHERE void operator()(Index feature, Index entry) const {
        if (entry >= plan[0]) return;
        float* const columns = delta + feature * count;
        const Index own = 1 + 4 * entry;
        for (Index i = plan[own + 2]; i < plan[own + 3]; i += 2)
            columns[plan[i]] += columns[plan[i + 1]];
        gradient[order.at(plan[own], feature)] += columns[plan[own + 1]];
    }

    static constexpr const char* name = "add_to_rows";
    void operands(const auto& visit) { visit.reads(plan).updates(delta, gradient); }
};

struct AddPositions {
    StoredIn x;  ///< may be null, for zeros
    In table;    ///< [position][feature]
    Operand<const Sequence> sequences;
    StoredOut out;
    Index features;
    Index tokens;
    Index row_stride;  ///< between positions; 0 if all take the first row

    GANGLION_EVERYWHERE void operator()(Index feature, Index token) const {
        const Index i = feature * tokens + token;
        out.set(i, (x ? x[i] : 0.0F) +
                       table[sequences[token].position_of(token) * row_stride + feature]);
    }

    static constexpr const char* name = "add_positions";
    void operands(const auto& visit) { visit.reads(x, table, sequences).writes(out); }
};

/// Folds over the samples. A column is a place in the table of AddPositions, and a sample's term is
/// the sum over its sequences, in order.
struct PositionSums {
    using State = float;
    StoredIn delta;
    Operand<const Sequence> sequences;
    Index features;
    Index samples;
    Index length;      ///< of a sample
    bool is_constant;  ///< whether the table has one row, for all positions

    GANGLION_EVERYWHERE State term(Index sample, Index column) const {
        const Index position = column / features;
        const Index first = column % features * samples * length + position;
        float sum = 0;
        for (Index token = sample * length; token < (sample + 1) * length;
             token += is_constant ? 1 : sequences[token].length) {
            if (position < sequences[token].length) sum += delta[first + token];
        }
        return sum;
    }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }

    static constexpr const char* name = "position_sums";
    void operands(const auto& visit) { visit.reads(delta, sequences); }
};

/// Which tokens of each sample's first sequence are pooled.
struct PooledTokens {
    Operand<const Sequence> sequences;
    Pooling mode;
    Index samples;
    Index length;  ///< of a sample

    constexpr Range of(Index sample) const {
        const Sequence own = sequences[sample * length];
        return {mode == Pooling::last ? own.end_token() - 1 : own.first_token,
                mode == Pooling::first ? own.first_token + 1 : own.end_token()};
    }
};

struct PoolTokens : PooledTokens {
    StoredIn x;
    StoredOut out;  ///< [feature][sample]

    GANGLION_EVERYWHERE void operator()(Index feature, Index sample) const {
        const Range tokens = of(sample);
        float sum = 0;
        for (Index token = tokens.begin; token < tokens.end; ++token)
            sum += x[feature * samples * length + token];
        out.set(feature * samples + sample, sum / static_cast<float>(tokens.size()));
    }

    static constexpr const char* name = "pool_tokens";
    void operands(const auto& visit) { visit.reads(x, sequences).writes(out); }
};

/// The adjoint of PoolTokens.
struct SpreadOverTokens : PooledTokens {
    StoredIn delta;
    StoredOut gradient;

    GANGLION_EVERYWHERE void operator()(Index feature, Index token) const {
        const Index sample = token / length;
        const Range tokens = of(sample);
        const float share = delta[feature * samples + sample] / static_cast<float>(tokens.size());
        gradient.set(feature * samples * length + token, tokens.contains(token) ? share : 0.0F);
    }

    static constexpr const char* name = "spread_over_tokens";
    void operands(const auto& visit) { visit.reads(delta, sequences).writes(gradient); }
};

/// Turns each pair of a query's or a key's features by an angle that grows with its position, and
/// copies the values. Feature f pairs with f + size / 2.
struct Rotate {
    StoredIn x;  ///< as AttentionArrays::qkv
    StoredOut out;
    In angles;        ///< [cosine, sine][size / 2][token]
    float direction;  ///< -1 for the adjoint
    Index group_heads;
    Index size;
    Index tokens;

    GANGLION_EVERYWHERE void operator()(Index row, Index token) const {
        const Index half = size / 2;
        const Index feature = row % size;
        const bool is_value = row / size % (group_heads + 2) == group_heads + 1;
        const Index i = row * tokens + token;
        const float* const cosine = angles + feature % half * tokens + token;
        const float sine = cosine[half * tokens] * (feature < half ? -direction : direction);
        const float partner = x[i + (feature < half ? half : -half) * tokens];
        const float turned = std::fma(sine, partner, *cosine * x[i]);
        out.set(i, is_value ? x[i] : turned);
    }

    static constexpr const char* name = "rotate";
    void operands(const auto& visit) { visit.reads(x, angles).writes(out); }
};

/// Copies each token's keys and values to its own column of a cache. A row is one of the cache's.
template <class Value>
struct StoreKeys {
    Operand<const Value> keys;  ///< the first group's, in AttentionArrays::qkv
    Operand<const Sequence> sequences;
    Operand<Value> cache;  ///< [group][key, value][size][columns]
    Index group_rows;      ///< of the cache
    Index group_stride;    ///< in `keys`
    Index tokens;
    Index columns;

    GANGLION_EVERYWHERE void operator()(Index row, Index token) const {
        const Sequence own = sequences[token];
        cache[row * columns + own.first_key + own.position_of(token)] =
            keys[row / group_rows * group_stride + row % group_rows * tokens + token];
    }

    static constexpr const char* name = "store_keys";
    void operands(const auto& visit) { visit.reads(keys, sequences).writes(cache); }
};

}  // namespace ganglion
