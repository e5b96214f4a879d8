#pragma once

// The formulas of an RMS norm over each head of queries and of keys. Their tensors are laid out as
// AttentionArrays::qkv. A slot is one head of queries, keys or values, and the values pass through.

#include <cmath>

#include "backend/bfloat16.hpp"

namespace ganglion {

struct HeadSlots {
    StoredIn x;
    Index group_heads;
    Index size;
    Index tokens;

    constexpr Index at(Index slot, Index feature, Index token) const {
        return (slot * size + feature) * tokens + token;
    }
    constexpr bool is_value(Index slot) const { return slot % (group_heads + 2) > group_heads; }
};

/// A row is a slot.
struct HeadInverses : HeadSlots {
    float eps;
    Out inverse;  ///< [slot][token]: 1 / the root mean square

    GANGLION_EVERYWHERE void operator()(Index slot, Index token) const {
        float squares = 0;
        for (Index f = 0; f < size; ++f) {
            const float value = x[at(slot, f, token)];
            squares = std::fma(value, value, squares);
        }
        inverse[slot * tokens + token] = 1 / std::sqrt(squares / static_cast<float>(size) + eps);
    }

    static constexpr const char* name = "head_inverses";
    void operands(const auto& visit) { visit.reads(x).writes(inverse); }
};

struct NormalisedHeads : HeadSlots {
    In inverse;
    In weights;  ///< [queries, keys][size]

    GANGLION_EVERYWHERE float normal(Index slot, Index feature, Index token) const {
        return x[at(slot, feature, token)] * inverse[slot * tokens + token];
    }
    constexpr float weight(Index slot, Index feature) const {
        return weights[(slot % (group_heads + 2) < group_heads ? 0 : size) + feature];
    }

    void operands(const auto& visit) { visit.reads(x, inverse, weights); }
};

struct HeadNormOutput : NormalisedHeads {
    StoredOut out;

    GANGLION_EVERYWHERE void operator()(Index row, Index token) const {
        const Index slot = row / size;
        const float scaled = normal(slot, row % size, token) * weight(slot, row % size);
        out.set(row * tokens + token, is_value(slot) ? x[row * tokens + token] : scaled);
    }

    static constexpr const char* name = "head_norm";
    void operands(const auto& visit) {
        NormalisedHeads::operands(visit);
        visit.writes(out);
    }
};

struct HeadDeltas : NormalisedHeads {
    StoredIn delta;

    /// The gradient of a normalised value.
    GANGLION_EVERYWHERE float direct(Index slot, Index feature, Index token) const {
        return delta[at(slot, feature, token)] * weight(slot, feature);
    }

    void operands(const auto& visit) {
        NormalisedHeads::operands(visit);
        visit.reads(delta);
    }
};

/// Finds the part of the gradient that only changes a head's length. A row is a slot.
struct HeadProjections : HeadDeltas {
    Out means;  ///< [slot][token]

    GANGLION_EVERYWHERE void operator()(Index slot, Index token) const {
        float sum = 0;
        for (Index f = 0; f < size; ++f)
            sum = std::fma(direct(slot, f, token), normal(slot, f, token), sum);
        means[slot * tokens + token] = sum / static_cast<float>(size);
    }

    static constexpr const char* name = "head_projections";
    void operands(const auto& visit) {
        HeadDeltas::operands(visit);
        visit.writes(means);
    }
};

struct HeadNormInputGradient : HeadDeltas {
    In means;
    StoredOut gradient;

    GANGLION_EVERYWHERE void operator()(Index row, Index token) const {
        const Index slot = row / size;
        const Index head = slot * tokens + token;
        const float rest =
            direct(slot, row % size, token) - normal(slot, row % size, token) * means[head];
        gradient.set(row * tokens + token,
                     is_value(slot) ? delta[row * tokens + token] : rest * inverse[head]);
    }

    static constexpr const char* name = "head_norm_input_gradient";
    void operands(const auto& visit) {
        HeadDeltas::operands(visit);
        visit.reads(means).writes(gradient);
    }
};

/// Folds over the groups. The columns are [queries, keys][size][token], and the weight's gradient
/// is the sum of the results over the tokens.
struct HeadNormWeightTerms : HeadDeltas {
    using State = float;

    GANGLION_EVERYWHERE State term(Index group, Index column) const {
        const Index token = column % tokens;
        const Index feature = column / tokens % size;
        const Range heads =
            column < size * tokens ? Range{0, group_heads} : Range{group_heads, group_heads + 1};
        const Range slots = heads.shifted(group * (group_heads + 2));
        float sum = 0;
        for (Index slot = slots.begin; slot < slots.end; ++slot)
            sum = std::fma(delta[at(slot, feature, token)], normal(slot, feature, token), sum);
        return sum + 0.0F;
    }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }

    static constexpr const char* name = "head_norm_weight_terms";
};

}  // namespace ganglion
