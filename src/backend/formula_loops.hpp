#pragma once

// The loops that a CPU puts round the formulas.

#include "backend/formulas.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// Like std::visit, which would call through a table, and so keep `body` out of the code that is
/// compiled for each SIMD target.
template <class Body, class... Formulas>
inline void visit_inline(const std::variant<Formulas...>& any, Body body) {
    ((std::holds_alternative<Formulas>(any) ? body(std::get<Formulas>(any)) : void()), ...);
}

/// On a CPU, widen_operands() has made each Stored operand float32. Writing that into a copy of the
/// formula tells the compiler, which can then vectorise the formula's loops.
struct AllFloat32 {
    const AllFloat32& reads(auto&... fields) const {
        (mark(fields), ...);
        return *this;
    }
    const AllFloat32& writes(auto&... fields) const { return reads(fields...); }
    const AllFloat32& updates(auto&... fields) const { return reads(fields...); }

    static void mark(auto& field) {
        if constexpr (requires { field.precision; }) field.precision = Precision::float32;
    }
};

template <class Formula>
inline void map_block(const Formula formula, Range rows, Range columns) {
    for (Index row = rows.begin; row < rows.end; ++row) {
        for (Index column = columns.begin; column < columns.end; ++column) formula(row, column);
    }
}

/// The columns that the loops for a language model's loss take at a time. A compiler vectorises
/// those only with each part of a State in an array of its own, and with no operand that may be
/// null.
constexpr Index loss_columns = 256;

inline void map_block(const LossGradient<LabelCrossEntropy> formula, Range rows, Range columns) {
    const LabelCrossEntropy& loss = formula.loss;
    const float divisor = *formula.divisor;
    std::array<float, loss_columns> shifts;
    std::array<float, loss_columns> scales;
    std::array<float, loss_columns> weights;
    for (Index first = columns.begin; first < columns.end; first += loss_columns) {
        const Index width = std::min(loss_columns, columns.end - first);
        for (Index c = 0; c < width; ++c) {
            const LabelCrossEntropy::State& sum = formula.sums[first + c];
            const auto seed = LogSumExp().pre(sum.exponentials, sum.target);
            shifts[c] = seed.shift;
            scales[c] = seed.scale;
            weights[c] = formula.weight(first + c);
        }
        for (Index row = rows.begin; row < rows.end; ++row) {
            const LabelTargets targets = loss.label_targets(row);
            for (Index c = 0; c < width; ++c) {
                const float slope =
                    LogSumExp().post(loss.output(row, first + c), {},
                                     LogSumExp::State<float>{shifts[c], scales[c]}) -
                    targets(loss.targets[first + c]);
                formula.gradient.set(row * loss.samples + first + c, slope * weights[c] / divisor);
            }
        }
    }
}

/// A layer norm's numbers for some samples. They are in records, from which a compiler does not load
/// vectors, and some of them take a division.
struct NormColumns {
    static constexpr Index most = 256;

    NormColumns(const Normalised& norm, Range all, Index first_column)
        : first(first_column), width(std::min(most, all.end - first)) {
        for (Index c = 0; c < width; ++c) means[c] = norm.centred ? norm.moments[first + c].mean : 0;
    }

    /// As Normalised::normal().
    float normal(const Normalised& norm, Index row, Index c) const {
        return (norm.x[norm.at(row, first + c)] - means[c]) * norm.inverse[first + c];
    }

    Index first;
    Index width;
    std::array<float, most> means;
};

inline auto TMP_seed(const LayerNormInputGradient& f, Index s) { return MeanVariance().pre(f.moments[s], {-(f.sums[s].plain + 0.0F), -(f.sums[s].weighted + 0.0F) * f.inverse[s] / 2}); }
inline float TMP_mean(const LayerNormInputGradient& f, Index s) { return (f.sums[s].weighted + 0.0F) / static_cast<float>(f.moments[s].count); }
inline void map_block(const LayerNormInputGradient formula, Range rows, Range columns) {
    std::array<float, NormColumns::most> constants;
    std::array<float, NormColumns::most> slopes;
    for (Index first = columns.begin; first < columns.end; first += NormColumns::most) {
        const NormColumns own(formula, columns, first);
        for (Index c = 0; c < own.width; ++c) {
            const auto seed = TMP_seed(formula, first + c);
            constants[c] = seed.constant;
            slopes[c] = formula.centred ? seed.slope : TMP_mean(formula, first + c);
        }
        for (Index row = rows.begin; row < rows.end; ++row) {
#pragma omp simd
            for (Index c = 0; c < own.width; ++c) {
                const Index at = formula.at(row, first + c);
                const float direct = formula.term(row, first + c).plain;
                const float centred = direct + MeanVariance().post(formula.x[at], {}, MeanVariance::Seed<float>{own.means[c], constants[c], slopes[c]});
                const float plain = direct - own.normal(formula, row, c) * slopes[c];
                formula.gradient.set(at, formula.centred ? centred : plain);
            }
        }
    }
}

/// A part of a Map, on the host.
inline void map_part(const Map& task, Range rows, Range columns) {
    visit_inline(task.formula, [=](auto formula) {
        formula.operands(AllFloat32());
        map_block(formula, rows, columns);
    });
}

/// One leaf of a Fold, on the host. The inner loops run over columns, so that they vectorise.
template <class Formula>
inline void fold_leaf(const Formula formula, Range rows, Range columns,
                      typename Formula::State* __restrict states) {
    const Index width = columns.size();
    for (Index c = 0; c < width; ++c) states[c] = formula.term(rows.begin, columns.begin + c);
    for (Index row = rows.begin + 1; row < rows.end; ++row) {
        for (Index c = 0; c < width; ++c)
            states[c] = Formula::join(states[c], formula.term(row, columns.begin + c));
    }
}

/// The same for moments. A compiler vectorises it only with the count, which all columns share,
/// kept apart.
inline void fold_leaf(const SampleMoments formula, Range rows, Range columns,
                      SampleMoments::State* states) {
    constexpr Index most = 128;
    std::array<float, most> means;
    std::array<float, most> squares;
    for (Index first = columns.begin; first < columns.end; first += most) {
        const Index width = std::min(most, columns.end - first);
        for (Index c = 0; c < width; ++c) means[c] = formula.term(rows.begin, first + c).mean;
        squares.fill(0);
        for (Index row = rows.begin + 1; row < rows.end; ++row) {
            for (Index c = 0; c < width; ++c) {
                const auto state = SampleMoments::join({means[c], squares[c], row - rows.begin},
                                                       formula.term(row, first + c));
                means[c] = state.mean;
                squares[c] = state.squares;
            }
        }
        for (Index c = 0; c < width; ++c) *states++ = {means[c], squares[c], rows.size()};
    }
}

inline void fold_leaf(const MomentGradients formula, Range rows, Range columns,
                      MomentGradients::State* states) {
    std::array<float, NormColumns::most> plain;
    std::array<float, NormColumns::most> weighted;
    for (Index first = columns.begin; first < columns.end; first += NormColumns::most) {
        const NormColumns own(formula, columns, first);
        // Adding a term to -0 leaves it as it is.
        plain.fill(-0.0F);
        weighted.fill(-0.0F);
        for (Index row = rows.begin; row < rows.end; ++row) {
            for (Index c = 0; c < own.width; ++c) {
                const float direct = formula.term(row, first + c).plain;
                plain[c] += direct;
                weighted[c] += direct * own.normal(formula, row, c);
            }
        }
        for (Index c = 0; c < own.width; ++c) *states++ = {plain[c], weighted[c]};
    }
}

inline void fold_leaf(const LabelCrossEntropy formula, Range rows, Range columns,
                      LabelCrossEntropy::State* states) {
    using State = LabelCrossEntropy::State;
    std::array<std::array<float, loss_columns>, 4> parts;
    const auto load = [&](Index c) {
        return State{{parts[0][c], parts[1][c]}, parts[2][c], parts[3][c]};
    };
    const auto store = [&](Index c, const State& state) {
        parts[0][c] = state.exponentials.shift;
        parts[1][c] = state.exponentials.scale;
        parts[2][c] = state.target;
        parts[3][c] = state.weighted;
    };
    for (Index first = columns.begin; first < columns.end; first += loss_columns) {
        const Index width = std::min(loss_columns, columns.end - first);
        for (Index c = 0; c < width; ++c) store(c, formula.term(rows.begin, first + c));
        for (Index row = rows.begin + 1; row < rows.end; ++row) {
            const LabelTargets targets = formula.label_targets(row);
            for (Index c = 0; c < width; ++c) {
                const State term = LabelCrossEntropy::term_of(formula.output(row, first + c),
                                                              targets(formula.targets[first + c]));
                store(c, LabelCrossEntropy::join(load(c), term));
            }
        }
        for (Index c = 0; c < width; ++c) *states++ = load(c);
    }
}

/// Some columns of a Fold, on the host.
inline void fold_part(const Fold& task, Range columns) {
    visit_inline(task.formula, [&]<class Formula>(Formula formula) {
        formula.operands(AllFloat32());
        using State = typename Formula::State;
        const Index width = columns.size();
        const Index start = columns.begin;
        const Index leaves = divide_up(task.rows.size(), task.grain);
        thread_local std::vector<State> stack;
        stack.resize(width * static_cast<Index>(std::bit_width<std::uint64_t>(leaves) + 1));
        const auto make_leaf = [&](Index leaf, Index place) {
            State* const top = stack.data() + place * width;
            const Index first = task.rows.begin + leaf * task.grain;
            fold_leaf(formula, {first, std::min(first + task.grain, task.rows.end)}, columns, top);
        };
        walk_tree(leaves, make_leaf, [&](Index place) {
            State* const left = stack.data() + place * width;
            for (Index c = 0; c < width; ++c) left[c] = Formula::join(left[c], left[width + c]);
        });
        std::copy_n(stack.data(), width, static_cast<State*>(task.states.get()) + start);
    });
}

}  // namespace ganglion
