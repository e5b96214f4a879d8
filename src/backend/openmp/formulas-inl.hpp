// Compiled once for each SIMD target, by kernels.cpp.
// These are faster loops for the formulas of layer norm and of cross entropy.
#if defined(GANGLION_FORMULAS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef GANGLION_FORMULAS_INL
#undef GANGLION_FORMULAS_INL
#else
#define GANGLION_FORMULAS_INL
#endif

#include "backend/openmp/doubles-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace ganglion::HWY_NAMESPACE {

constexpr Index run_columns = 256;
using ColumnRun = std::array<float, run_columns>;

/// A layer norm's numbers for some samples.
struct NormColumns {
    NormColumns(const Normalised& norm, Range all, Index first_column)
        : first(first_column), width(std::min(run_columns, all.end - first)) {
        for (Index c = 0; c < width; ++c)
            means[c] = norm.centred ? norm.moments[first + c].mean : 0;
    }

    /// As Normalised::normal().
    float normal(const Normalised& norm, Index row, Index c) const {
        return (norm.x[norm.at(row, first + c)] - means[c]) * norm.inverse[first + c];
    }

    Index first;
    Index width;
    ColumnRun means;
};

/// Loops that give the bits of PlainLoops. They take a run of columns at a time, and keep each of a
/// column's numbers in an array of its own, with no operand that may be null. Only then does a
/// compiler vectorise them.
struct TunedLoops : PlainLoops {
    using PlainLoops::fold_leaf;
    using PlainLoops::map_block;

    /// While a model generates one sequence, only the rows can fill a vector.
    static void map_block(const LayerNormOutput formula, Range rows, Range columns) {
        if (columns.size() > 1) return PlainLoops::map_block(formula, rows, columns);
        for (Index column = columns.begin; column < columns.end; ++column) {
#pragma omp simd
            for (Index row = rows.begin; row < rows.end; ++row) formula(row, column);
        }
    }

    static void map_block(const LayerNormInputGradient formula, Range rows, Range columns) {
        ColumnRun constants;
        ColumnRun slopes;
        for (Index first = columns.begin; first < columns.end; first += run_columns) {
            const NormColumns own(formula, columns, first);
            for (Index c = 0; c < own.width; ++c) {
                const auto seed = formula.seed(first + c);
                constants[c] = seed.constant;
                slopes[c] = formula.centred ? seed.slope : formula.weighted_mean(first + c);
            }
            for (Index row = rows.begin; row < rows.end; ++row) {
#pragma omp simd
                for (Index c = 0; c < own.width; ++c) {
                    const Index at = formula.at(row, first + c);
                    const float direct = formula.term(row, first + c).plain;
                    const float centred =
                        direct + MeanVariance().post(formula.x[at], {},
                                                     MeanVariance::Seed<float>{
                                                         own.means[c], constants[c], slopes[c]});
                    const float plain = direct - own.normal(formula, row, c) * slopes[c];
                    formula.gradient.set(at, formula.centred ? centred : plain);
                }
            }
        }
    }

    /// A compiler vectorises this only with the count, which all columns share,
    /// kept apart.
    static void fold_leaf(const SampleMoments formula, Range rows, Range columns,
                          SampleMoments::State* states) {
        ColumnRun means;
        ColumnRun squares;
        for (Index first = columns.begin; first < columns.end; first += run_columns) {
            const Index width = std::min(run_columns, columns.end - first);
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

    static void fold_leaf(const MomentGradients formula, Range rows, Range columns,
                          MomentGradients::State* states) {
        ColumnRun plain;
        ColumnRun weighted;
        for (Index first = columns.begin; first < columns.end; first += run_columns) {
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

    static void map_block(const LossGradient<LabelCrossEntropy> formula, Range rows,
                          Range columns) {
        const LabelCrossEntropy& loss = formula.loss;
        const float divisor = *formula.divisor;
        ColumnRun shifts;
        ColumnRun scales;
        ColumnRun weights;
        ColumnRun powers{};
        for (Index first = columns.begin; first < columns.end; first += run_columns) {
            const Index width = std::min(run_columns, columns.end - first);
            for (Index c = 0; c < width; ++c) {
                const LabelCrossEntropy::State& sum = formula.sums[first + c];
                const auto seed = LogSumExp().pre(sum.exponentials, sum.target);
                shifts[c] = seed.shift;
                scales[c] = seed.scale;
                weights[c] = formula.weight(first + c);
            }
            for (Range run = next_run(rows, rows.begin, width); !run.empty();
                 run = next_run(rows, run.end, width)) {
                float* power = powers.data();
                for (Index row = run.begin; row < run.end; ++row, power += width) {
                    for (Index c = 0; c < width; ++c)
                        power[c] = loss.output(row, first + c) - shifts[c];
                    prefetch_row(loss, row + 2 * run.size(), first, width);
                }
                power = exponentiated(powers, run.size() * width);
                for (Index row = run.begin; row < run.end; ++row, power += width) {
                    const LabelTargets targets = loss.label_targets(row);
                    for (Index c = 0; c < width; ++c) {
                        const float slope = scales[c] * power[c] - targets(loss.targets[first + c]);
                        formula.gradient.set(row * loss.samples + first + c,
                                             slope * weights[c] / divisor);
                    }
                }
            }
        }
    }

    static void fold_leaf(const LabelCrossEntropy formula, Range rows, Range columns,
                          LabelCrossEntropy::State* states) {
        ColumnRun shifts;
        ColumnRun scales;
        ColumnRun largest;  // the shifts, a run of rows ahead
        ColumnRun wanted;
        ColumnRun weighted;
        ColumnRun ratios{};
        for (Index first = columns.begin; first < columns.end; first += run_columns) {
            const Index width = std::min(run_columns, columns.end - first);
            for (Index c = 0; c < width; ++c) {
                const LabelCrossEntropy::State term = formula.term(rows.begin, first + c);
                shifts[c] = largest[c] = term.exponentials.shift;
                scales[c] = term.exponentials.scale;
                wanted[c] = term.target;
                weighted[c] = term.weighted;
            }
            for (Range run = next_run(rows, rows.begin + 1, width); !run.empty();
                 run = next_run(rows, run.end, width)) {
                float* ratio = ratios.data();
                for (Index row = run.begin; row < run.end; ++row, ratio += width) {
                    for (Index c = 0; c < width; ++c) {
                        const float value = formula.output(row, first + c);
                        ratio[c] = LogSumExp::gap(largest[c], value);
                        largest[c] = value > largest[c] ? value : largest[c];
                    }
                    prefetch_row(formula, row + 2 * run.size(), first, width);
                }
                ratio = exponentiated(ratios, run.size() * width);
                for (Index row = run.begin; row < run.end; ++row, ratio += width) {
                    const LabelTargets targets = formula.label_targets(row);
                    for (Index c = 0; c < width; ++c) {
                        const auto term = LabelCrossEntropy::term_of(
                            formula.output(row, first + c), targets(formula.targets[first + c]));
                        const auto sum =
                            LogSumExp::joined({shifts[c], scales[c]}, term.exponentials, ratio[c]);
                        shifts[c] = sum.shift;
                        scales[c] = sum.scale;
                        wanted[c] += term.target;
                        weighted[c] += term.weighted;
                    }
                }
            }
            for (Index c = 0; c < width; ++c)
                *states++ = {{shifts[c], scales[c]}, wanted[c], weighted[c]};
        }
    }

private:
    /// The rows from `first` on whose exponentials are computed together. Where the samples are
    /// few, only several rows fill the vectors.
    static Range next_run(Range rows, Index first, Index width) {
        return {first, std::min(first + run_columns / width, rows.end)};
    }
    static float* exponentiated(ColumnRun& values, Index count) {
        exponentiate(values.data(), round_up(count, Doubles::size));
        return values.data();
    }
    static void prefetch_row(const LossArrays& loss, Index row, Index first, Index width) {
        for (Index c = 0; c < width; c += 16)
            __builtin_prefetch(loss.outputs.data + row * loss.samples + first + c);
    }
};

}  // namespace ganglion::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
