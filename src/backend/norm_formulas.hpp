#pragma once

// Layer norm's formulas, on arrays [this rank's features][samples], and batch norm's per-channel
// formulas.

#include <cmath>

#include <ganglion/operators.hpp>

#include "backend/everywhere.hpp"

namespace ganglion {

struct SampleMoments {
    using State = MeanVariance::State<float>;

    const float* x;
    Index samples;

    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        return MeanVariance().lift(x[row * samples + sample], row);
    }
    GANGLION_EVERYWHERE static State join(const State& a, const State& b) {
        return MeanVariance()(a, b);
    }
};

struct InverseDeviations {
    const SampleMoments::State* moments;
    float eps;
    float* inverse;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index sample) const {
        inverse[sample] = 1 / std::sqrt(MeanVariance().finish(moments[sample]).variance + eps);
    }
};

/// A layer norm's input, with each sample's statistics.
struct Normalised {
    const float* x;
    Index samples;
    const SampleMoments::State* moments;
    const float* inverse;  ///< 1 / standard deviation
    const float* weight;

    GANGLION_EVERYWHERE Index at(Index row, Index sample) const { return row * samples + sample; }
    GANGLION_EVERYWHERE float normal(Index row, Index sample) const {
        return (x[at(row, sample)] - moments[sample].mean) * inverse[sample];
    }
};

struct LayerNormOutput : Normalised {
    const float* bias;
    float* out;

    GANGLION_EVERYWHERE void operator()(Index row, Index sample) const {
        out[at(row, sample)] = normal(row, sample) * weight[row] + bias[row];
    }
};

/// Every neuron uses the mean and the variance, so their gradients are sums over all neurons.
struct MomentGradients : Normalised {
    struct State {
        float plain;
        float weighted;
    };

    const float* delta;

    GANGLION_EVERYWHERE State term(Index row, Index sample) const {
        const float direct = delta[at(row, sample)] * (weight[row] * inverse[sample]);
        return {direct, direct * normal(row, sample)};
    }
    GANGLION_EVERYWHERE static State join(const State& a, const State& b) {
        return {a.plain + b.plain, a.weighted + b.weighted};
    }
};

struct LayerNormInputGradient : MomentGradients {
    const State* sums;
    float* gradient;

    GANGLION_EVERYWHERE void operator()(Index row, Index sample) const {
        const MeanVariance op;
        const auto seed = op.pre(
            moments[sample],
            {-(sums[sample].plain + 0.0F), -(sums[sample].weighted + 0.0F) * inverse[sample] / 2});
        gradient[at(row, sample)] =
            term(row, sample).plain + op.post(x[at(row, sample)], moments[sample], seed);
    }
};

/// The weight's gradient is the sum of these over the samples.
struct LayerNormWeightTerms : MomentGradients {
    float* terms;

    GANGLION_EVERYWHERE void operator()(Index row, Index sample) const {
        terms[at(row, sample)] = delta[at(row, sample)] * normal(row, sample);
    }
};

/// A batch norm's arrays, with a value for each channel.
struct BatchStatistics {
    Index channels;
    float count;        ///< how many values a channel has in the batch
    const float* sums;  ///< as ChannelSums leaves them
    float* mean;
    float* inverse;  ///< 1 / standard deviation
    float* gain;
};

struct BatchMeans : BatchStatistics {
    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index c) const { mean[c] = sums[c] / count; }
};

/// Computes the gains from the sums about the mean, and updates the running statistics. If `sums`
/// is null, it uses the running statistics instead.
struct BatchGains : BatchStatistics {
    const float* weight;
    float* running_mean;
    float* running_var;
    float eps;
    float momentum;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index c) const {
        float variance = running_var[c];
        if (sums == nullptr) {
            mean[c] = running_mean[c];
        } else {
            const float squares = sums[channels + c];
            running_mean[c] += momentum * (mean[c] - running_mean[c]);
            if (count > 1) running_var[c] += momentum * (squares / (count - 1) - variance);
            variance = squares / count;
        }
        inverse[c] = 1 / std::sqrt(variance + eps);
        gain[c] = weight[c] * inverse[c];
    }
};

struct BatchGradients : BatchStatistics {
    float* weight_gradient;
    float* bias_gradient;
    float* slope;  ///< `slope` and `offset` go to the ChannelMap that gives the input gradient
    float* offset;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index c) const {
        weight_gradient[c] = sums[channels + c] * inverse[c];
        bias_gradient[c] = sums[c];
        slope[c] = -gain[c] * inverse[c] * weight_gradient[c] / count;
        offset[c] = -gain[c] * sums[c] / count;
    }
};

}  // namespace ganglion
