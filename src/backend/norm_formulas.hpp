#pragma once

// The formulas of layer norm and RMS norm, on arrays [this rank's features][samples].

#include <cmath>

#include <ganglion/operators.hpp>

#include "backend/bfloat16.hpp"

namespace ganglion {

struct SampleMoments {
    using State = MeanVariance::State<float>;

    StoredIn x;
    Index samples;

    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        return MeanVariance().lift(x[row * samples + sample], row);
    }
    GANGLION_EVERYWHERE static State join(const State& a, const State& b) {
        return MeanVariance()(a, b);
    }

    static constexpr const char* name = "moments";
    void operands(const auto& visit) { visit.reads(x); }
};

struct InverseDeviations {
    Operand<const SampleMoments::State> moments;
    float eps;
    Out inverse;
    bool centred = true;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index sample) const {
        const auto [mean, variance] = MeanVariance().finish(moments[sample]);
        inverse[sample] = 1 / std::sqrt((centred ? variance : variance + mean * mean) + eps);
    }

    static constexpr const char* name = "inverse_deviations";
    void operands(const auto& visit) { visit.reads(moments).writes(inverse); }
};

/// A layer norm's input, with each sample's statistics.
struct Normalised {
    StoredIn x;
    Index samples;
    Operand<const SampleMoments::State> moments;
    In inverse;  ///< 1 / standard deviation
    In weight;
    bool centred = true;  ///< false for RMS norm, which measures from 0 and not from the mean

    GANGLION_EVERYWHERE Index at(Index row, Index sample) const { return row * samples + sample; }
    GANGLION_EVERYWHERE float normal(Index row, Index sample) const {
        return (x[at(row, sample)] - (centred ? moments[sample].mean : 0)) * inverse[sample];
    }

    void operands(const auto& visit) { visit.reads(x, moments, inverse, weight); }
};

struct LayerNormOutput : Normalised {
    In bias;
    StoredOut out;

    GANGLION_EVERYWHERE void operator()(Index row, Index sample) const {
        out.set(at(row, sample), normal(row, sample) * weight[row] + bias[row]);
    }

    static constexpr const char* name = "layer_norm";
    void operands(const auto& visit) {
        Normalised::operands(visit);
        visit.reads(bias).writes(out);
    }
};

/// Every neuron uses the mean and the variance, so their gradients are sums over all neurons.
struct MomentGradients : Normalised {
    struct State {
        float plain;
        float weighted;
    };

    StoredIn delta;

    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        const float direct = delta[at(row, sample)] * (weight[row] * inverse[sample]);
        return {direct, direct * normal(row, sample)};
    }
    GANGLION_EVERYWHERE static State join(const State& a, const State& b) {
        return {a.plain + b.plain, a.weighted + b.weighted};
    }

    static constexpr const char* name = "moment_gradients";
    void operands(const auto& visit) {
        Normalised::operands(visit);
        visit.reads(delta);
    }
};

struct LayerNormInputGradient : MomentGradients {
    Operand<const State> sums;
    StoredOut gradient;

    /// For RMS norm.
    GANGLION_EVERYWHERE float weighted_mean(Index sample) const {
        return (sums[sample].weighted + 0.0F) / static_cast<float>(moments[sample].count);
    }
    /// For layer norm.
    GANGLION_EVERYWHERE MeanVariance::Seed<float> seed(Index sample) const {
        return MeanVariance().pre(
            moments[sample],
            {-(sums[sample].plain + 0.0F), -(sums[sample].weighted + 0.0F) * inverse[sample] / 2});
    }

    GANGLION_EVERYWHERE void operator()(Index row, Index sample) const {
        const float direct = term(row, sample).plain;
        gradient.set(at(row, sample),
                     centred ? direct + MeanVariance().post(x[at(row, sample)], moments[sample],
                                                            seed(sample))
                             : direct - normal(row, sample) * weighted_mean(sample));
    }

    static constexpr const char* name = "layer_norm_input_gradient";
    void operands(const auto& visit) {
        MomentGradients::operands(visit);
        visit.reads(sums).writes(gradient);
    }
};

/// The weight's gradient is the sum of these over the samples.
struct LayerNormWeightTerms : MomentGradients {
    Out terms;

    GANGLION_EVERYWHERE void operator()(Index row, Index sample) const {
        terms[at(row, sample)] = delta[at(row, sample)] * normal(row, sample);
    }

    static constexpr const char* name = "layer_norm_weight_terms";
    void operands(const auto& visit) {
        MomentGradients::operands(visit);
        visit.writes(terms);
    }
};

}  // namespace ganglion
