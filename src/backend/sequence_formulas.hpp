#pragma once

// The formulas of embeddings and of rotary positions. Tensors are [feature][sample][position].

#include <cmath>

#include "backend/dense_tasks.hpp"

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

/// A row of this Map is one feature of one sample.
struct AddPositions {
    StoredIn x;  ///< may be null, for zeros
    In table;    ///< [position][feature]
    StoredOut out;
    Index features;
    Index samples;
    Index positions;

    GANGLION_EVERYWHERE void operator()(Index row, Index position) const {
        const Index i = row * positions + position;
        out.set(i, (x ? x[i] : 0.0F) + table[position * features + row / samples]);
    }

    static constexpr const char* name = "add_positions";
    void operands(const auto& visit) { visit.reads(x, table).writes(out); }
};

/// Folds over the samples. A column is a place in the table of AddPositions.
struct PositionSums {
    using State = float;

    StoredIn delta;
    Index features;
    Index samples;
    Index positions;

    GANGLION_EVERYWHERE State term(Index sample, Index column) const {
        return delta[(column % features * samples + sample) * positions + column / features] + 0.0F;
    }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }

    static constexpr const char* name = "position_sums";
    void operands(const auto& visit) { visit.reads(delta); }
};

/// Turns each pair of a query's or a key's features by an angle that grows with its position, and
/// copies the values. Feature f pairs with f + size / 2. A row is one feature of one sample.
struct Rotate {
    StoredIn x;  ///< as AttentionArrays::qkv
    StoredOut out;
    In angles;        ///< [cosine, sine][size / 2][position]
    float direction;  ///< -1 for the adjoint
    Index group_heads;
    Index size;
    Index samples;
    Index positions;

    GANGLION_EVERYWHERE void operator()(Index row, Index position) const {
        const Index half = size / 2;
        const Index feature = row / samples % size;
        const bool is_value = row / samples / size % (group_heads + 2) == group_heads + 1;
        const Index i = row * positions + position;
        const float* const cosine = angles + feature % half * positions + position;
        const float sine = cosine[half * positions] * (feature < half ? -direction : direction);
        const float partner = x[i + (feature < half ? half : -half) * samples * positions];
        const float turned = std::fma(sine, partner, *cosine * x[i]);
        out.set(i, is_value ? x[i] : turned);
    }

    static constexpr const char* name = "rotate";
    void operands(const auto& visit) { visit.reads(x, angles).writes(out); }
};

}  // namespace ganglion
