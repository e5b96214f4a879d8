#pragma once

// The built-in losses. Arrays are [this rank's outputs][samples].

#include <cmath>

#include <ganglion/operators.hpp>

#include "backend/bfloat16.hpp"

namespace ganglion {

struct LossArrays {
    StoredIn outputs;
    In targets;
    Index samples;
    Index first;  ///< the global index of this rank's first output
    float size;   ///< the number of outputs on all ranks

    GANGLION_EVERYWHERE float output(Index row, Index sample) const {
        return outputs[row * samples + sample];
    }
    constexpr float target(Index row, Index sample) const {
        return targets[row * samples + sample];
    }
    GANGLION_EVERYWHERE float residual(Index row, Index sample) const {
        return output(row, sample) - target(row, sample);
    }
};

/// Turns the number of each sample's class into targets of 0 and 1.
struct OneHot {
    In labels;
    Out targets;
    Index samples;
    Index first;

    GANGLION_EVERYWHERE void operator()(Index row, Index sample) const {
        targets[row * samples + sample] = labels[sample] == static_cast<float>(first + row) ? 1 : 0;
    }

    static constexpr const char* name = "one_hot";
    void operands(const auto& visit) { visit.reads(labels).writes(targets); }
};

/// Class weights and label smoothing, which both act by changing the targets.
struct TargetMix {
    In weights{};      ///< of all classes; null if they count the same
    float kept = 1;    ///< 1 - smoothing
    float spread = 0;  ///< smoothing / classes

    constexpr float operator()(Index number, float target) const {
        const float smooth = kept * target + spread;
        return weights != nullptr ? weights[number] * smooth : smooth;
    }
};

/// The target of one class, as a function of a sample's label.
struct LabelTargets {
    float number;
    float if_equal;
    float otherwise;

    constexpr float operator()(float label) const {
        const float mixed = label == number ? if_equal : otherwise;
        return label < 0 ? 0 : mixed;
    }
};

/// -sum(target * log softmax(output)), computed in a single reduction. With `Labels`, the targets
/// are the number of one class for each sample, and a sample whose number is negative does not
/// count.
template <bool Labels>
struct CrossEntropyOf : LossArrays {
    struct State {
        LogSumExp::State<float> exponentials;
        float target;    ///< the sum of the targets, which is 1 for probabilities
        float weighted;  ///< the sum of target * output
    };

    TargetMix mix{};

    constexpr LabelTargets label_targets(Index row) const {
        return {static_cast<float>(first + row), mix(first + row, 1), mix(first + row, 0)};
    }
    constexpr float target(Index row, Index sample) const {
        return Labels ? label_targets(row)(targets[sample])
                      : mix(first + row, LossArrays::target(row, sample));
    }
    constexpr static State term_of(float value, float wanted) {
        const float product = wanted * value;
        return {{value, 1}, wanted, wanted == 0 ? 0.0F : product};
    }
    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        return term_of(output(row, sample), target(row, sample));
    }
    GANGLION_EVERYWHERE static State join(const State& a, const State& b) {
        return {LogSumExp()(a.exponentials, b.exponentials), a.target + b.target,
                a.weighted + b.weighted};
    }
    /// For a one-hot target, the first subtraction is between two outputs, and so loses no
    /// accuracy.
    GANGLION_EVERYWHERE static float loss(const State& sum) {
        return (sum.target * sum.exponentials.shift - sum.weighted) +
               sum.target * math::log(sum.exponentials.scale);
    }
    GANGLION_EVERYWHERE float slope(Index row, Index sample, const State& sum) const {
        const LogSumExp op;
        return op.post(output(row, sample), {}, op.pre(sum.exponentials, sum.target)) -
               target(row, sample);
    }

    static constexpr const char* name = "cross_entropy";
    void operands(const auto& visit) { visit.reads(outputs, targets, mix.weights); }
};

using CrossEntropy = CrossEntropyOf<false>;
using LabelCrossEntropy = CrossEntropyOf<true>;

/// The mean over the pixels of each one's cross entropy. A row is a pixel: the outputs are
/// [class][this rank's pixels][samples], and a target is the number of a class, or
/// negative for a pixel that does not count.
struct PixelCrossEntropy : LossArrays {
    using State = float;

    Index classes;
    Index pixels;  ///< of this rank
    TargetMix mix{};

    /// The largest output, and the sum of e^(output - largest) in the order of the classes.
    GANGLION_EVERYWHERE LogSumExp::State<float> exponentials(Index pixel, Index sample) const {
        LogSumExp::State<float> sum{output(pixel, sample), 0};
        for (Index c = 1; c < classes; ++c) {
            const float value = output(c * pixels + pixel, sample);
            sum.shift = value > sum.shift ? value : sum.shift;
        }
        for (Index c = 0; c < classes; ++c)
            sum.scale += math::exp(output(c * pixels + pixel, sample) - sum.shift);
        return sum;
    }
    GANGLION_EVERYWHERE State term(Index pixel, Index sample) const {
        const LogSumExp::State<float> sum = exponentials(pixel, sample);
        const auto wanted = static_cast<Index>(target(pixel, sample));
        if (wanted < 0) return 0;
        const float rest = math::log(sum.scale);
        float total = 0;
        for (Index c = 0; c < classes; ++c) {
            const float share = mix(c, c == wanted ? 1 : 0);
            if (share != 0)
                total += share * ((sum.shift - output(c * pixels + pixel, sample)) + rest);
        }
        return total;
    }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }
    GANGLION_EVERYWHERE float loss(State sum) const { return sum / size; }

    static constexpr const char* name = "pixel_cross_entropy";
    void operands(const auto& visit) { visit.reads(outputs, targets, mix.weights); }
};

/// mean(x^2), for each sample's residuals.
struct MeanSquare : LossArrays {
    using State = float;

    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        return residual(row, sample) * residual(row, sample);
    }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }
    GANGLION_EVERYWHERE float loss(State squares) const { return squares / size; }
    GANGLION_EVERYWHERE float slope(Index row, Index sample, State /*squares*/) const {
        return residual(row, sample) * (2 / size) + 0.0F;
    }

    static constexpr const char* name = "mean_square";
    void operands(const auto& visit) { visit.reads(outputs, targets); }
};

/// The mean of x^2 / 2 up to |x| = `delta`, and past that of a line that rises by `rise`. That is
/// Huber's loss if the two are equal, and mean(|x|) with 0 and 1.
struct Huber : LossArrays {
    using State = float;

    float delta = 0;
    float rise = 1;

    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        const float x = std::abs(residual(row, sample));
        return x <= delta ? 0.5F * x * x : rise * (x - 0.5F * delta);
    }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }
    GANGLION_EVERYWHERE float loss(State sum) const { return sum / size; }
    GANGLION_EVERYWHERE float slope(Index row, Index sample, State /*sum*/) const {
        const float x = residual(row, sample);
        return (std::abs(x) <= delta ? x : x < 0 ? -rise : rise) / size + 0.0F;
    }

    static constexpr const char* name = "huber";
    void operands(const auto& visit) { visit.reads(outputs, targets); }
};

/// The mean of each output's cross entropy between two classes. A target is the probability of
/// class 1.
struct BinaryCrossEntropy : LossArrays {
    using State = float;

    TargetMix mix{};
    bool of_probabilities = false;  ///< otherwise the outputs are logits

    /// -log of the probability of a class. As in PyTorch, that of a probability stops at 100.
    GANGLION_EVERYWHERE float surprise(float x, Index of_class) const {
        if (!of_probabilities)
            return static_cast<float>(math::detail::rough_softplus(of_class == 1 ? -x : x));
        const float value = -math::log(of_class == 1 ? x : 1 - x);
        return value > 100 ? 100 : value;
    }
    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        const float x = output(row, sample);
        const float wanted = target(row, sample);
        return mix(1, wanted) * surprise(x, 1) + mix(0, 1 - wanted) * surprise(x, 0);
    }
    GANGLION_EVERYWHERE static State join(State a, State b) { return a + b; }
    GANGLION_EVERYWHERE float loss(State sum) const { return sum / size; }
    GANGLION_EVERYWHERE float slope(Index row, Index sample, State /*sum*/) const {
        const float x = output(row, sample);
        const float wanted = target(row, sample);
        const float yes = of_probabilities ? x : math::sigmoid(x);
        const float no = of_probabilities ? 1 - x : math::sigmoid(-x);
        const float by_logit = mix(0, 1 - wanted) * yes - mix(1, wanted) * no;
        const float variance = yes * no < 1e-12F ? 1e-12F : yes * no;
        return (of_probabilities ? by_logit / variance : by_logit) / size + 0.0F;
    }

    static constexpr const char* name = "binary_cross_entropy";
    void operands(const auto& visit) { visit.reads(outputs, targets, mix.weights); }
};

/// mean(|x|) + max(|x|).
struct MeanPlusMax : LossArrays {
    using State = Residual<float>;

    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        return L1Max().lift(residual(row, sample), first + row);
    }
    GANGLION_EVERYWHERE static State join(const State& a, const State& b) { return L1Max()(a, b); }
    GANGLION_EVERYWHERE float loss(const State& sum) const {
        return sum.l1 / size + sum.largest.value;
    }
    GANGLION_EVERYWHERE float slope(Index row, Index sample, const State& sum) const {
        const L1Max op;
        return op.post(residual(row, sample), sum, op.pre(sum, {1 / size, {1, 0}}), first + row) +
               0.0F;
    }

    static constexpr const char* name = "mean_plus_max";
    void operands(const auto& visit) { visit.reads(outputs, targets); }
};

/// Turns each sample's sums into its loss. It has one row.
template <class Kind>
struct SampleLosses {
    Kind loss;  ///< only its settings are used
    Operand<const typename Kind::State> sums;
    Out losses;
    In weights;  ///< of the samples; null if all are 1

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index sample) const {
        losses[sample] = loss.loss(sums[sample]) * (weights != nullptr ? weights[sample] : 1);
    }

    static constexpr const char* name = "sample_losses";
    void operands(const auto& visit) { visit.reads(sums, weights).writes(losses); }
};

/// Computes the gradient of the mean of the samples' losses.
template <class Kind>
struct LossGradient {
    Kind loss;
    Operand<const typename Kind::State> sums;
    StoredOut gradient;
    In divisor;  ///< the number of samples that count, in all replicas
    In weights;  ///< as in SampleLosses

    constexpr float weight(Index sample) const { return weights != nullptr ? weights[sample] : 1; }
    GANGLION_EVERYWHERE void operator()(Index row, Index sample) const {
        gradient.set(row * loss.samples + sample,
                     loss.slope(row, sample, sums[sample]) * weight(sample) / *divisor);
    }

    static constexpr const char* name = "loss_gradient";
    void operands(const auto& visit) {
        loss.operands(visit);
        visit.reads(sums, divisor, weights).writes(gradient);
    }
};

template <>
GANGLION_EVERYWHERE inline void LossGradient<PixelCrossEntropy>::operator()(Index pixel,
                                                                            Index sample) const {
    const LogSumExp::State<float> sum = loss.exponentials(pixel, sample);
    const auto wanted = static_cast<Index>(loss.target(pixel, sample));
    float total = 0;
    for (Index c = 0; c < loss.classes; ++c) total += loss.mix(c, c == wanted ? 1 : 0);
    for (Index c = 0; c < loss.classes; ++c) {
        const Index row = c * loss.pixels + pixel;
        const float share = math::exp(loss.output(row, sample) - sum.shift) / sum.scale;
        gradient.set(row * loss.samples + sample,
                     wanted < 0 ? 0
                                : (total * share - loss.mix(c, c == wanted ? 1 : 0)) / loss.size *
                                      weight(sample) / *divisor);
    }
}

}  // namespace ganglion
