#pragma once

// The formulas that batch norm and group norm apply to the sums that ChannelSums leaves. `count` is
// how many values share a mean, and `inverse` is 1 / their standard deviation.

#include <cmath>

#include <ganglion/shape.hpp>

#include "backend/everywhere.hpp"
#include "backend/operand.hpp"

namespace ganglion {

// A batch norm's arrays have a value for each channel.

struct BatchMeans {
    float count;
    In sums;
    Out mean;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index c) const { mean[c] = sums[c] / count; }

    static constexpr const char* name = "batch_means";
    void operands(const auto& visit) { visit.reads(sums).writes(mean); }
};

/// Turns `squares` about the mean, or with a `count` of 1 a variance, into the gains. It also
/// updates the running statistics, if it is given them.
struct BatchGains {
    float count;
    In squares;
    In weight;
    float eps;
    Out inverse;
    Out gain;
    In mean{};
    Out running_mean{};
    Out running_var{};
    float momentum = 0;
    In halted{};  ///< as in CheckLoss

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index c) const {
        if (running_mean != nullptr && *halted == 0) {
            running_mean[c] += momentum * (mean[c] - running_mean[c]);
            if (count > 1) running_var[c] += momentum * (squares[c] / (count - 1) - running_var[c]);
        }
        inverse[c] = 1 / std::sqrt(squares[c] / count + eps);
        gain[c] = weight[c] * inverse[c];
    }

    static constexpr const char* name = "batch_gains";
    void operands(const auto& visit) {
        visit.reads(squares, weight, mean, halted)
            .writes(inverse, gain)
            .updates(running_mean, running_var);
    }
};

/// Turns the sums of the delta into the parameters' gradients, and into the `slope` and the
/// `offset` of the ChannelMap that gives the input's gradient.
struct BatchGradients {
    Index channels;
    float count;
    In sums;
    In inverse;
    In gain;
    Out weight_gradient;
    Out bias_gradient;
    Out slope;
    Out offset;

    GANGLION_EVERYWHERE void operator()(Index /*row*/, Index c) const {
        weight_gradient[c] = sums[channels + c] * inverse[c];
        bias_gradient[c] = sums[c];
        slope[c] = -gain[c] * inverse[c] * weight_gradient[c] / count;
        offset[c] = -gain[c] * sums[c] / count;
    }

    static constexpr const char* name = "batch_gradients";
    void operands(const auto& visit) {
        visit.reads(sums, inverse, gain).writes(weight_gradient, bias_gradient, slope, offset);
    }
};

/// A group norm's arrays are [sample][channel]. Each of its formulas is called for a sample and a
/// group, and adds the group's channels in order.
struct GroupSums {
    Index channels;
    Index group_size;
    float count;
    In sums;  ///< with a leaf for each sample

    constexpr Range channels_of(Index group) const {
        return {group * group_size, (group + 1) * group_size};
    }
    constexpr float plain_sum(Index sample, Index c) const {
        return sums[2 * sample * channels + c];
    }
    constexpr float weighted_sum(Index sample, Index c) const {
        return plain_sum(sample, channels + c);
    }
};

struct GroupMeans : GroupSums {
    Out mean;

    GANGLION_EVERYWHERE void operator()(Index sample, Index group) const {
        const auto [first, end] = channels_of(group);
        float sum = 0;
        for (Index c = first; c < end; ++c) sum += plain_sum(sample, c);
        for (Index c = first; c < end; ++c) mean[sample * channels + c] = sum / count;
    }

    static constexpr const char* name = "group_means";
    void operands(const auto& visit) { visit.reads(sums).writes(mean); }
};

/// Turns the squares about the mean into the ChannelMap that gives the output.
struct GroupGains : GroupSums {
    In weight;
    In bias;
    float eps;
    Out inverse;
    Out gain;
    Out offset;

    GANGLION_EVERYWHERE void operator()(Index sample, Index group) const {
        const auto [first, end] = channels_of(group);
        float squares = 0;
        for (Index c = first; c < end; ++c) squares += weighted_sum(sample, c);
        const float scale = 1 / std::sqrt(squares / count + eps);
        for (Index c = first; c < end; ++c) {
            inverse[sample * channels + c] = scale;
            gain[sample * channels + c] = weight[c] * scale;
            offset[sample * channels + c] = bias[c];
        }
    }

    static constexpr const char* name = "group_gains";
    void operands(const auto& visit) {
        visit.reads(sums, weight, bias).writes(inverse, gain, offset);
    }
};

/// Turns the sums of the delta into the ChannelMap that gives the input's gradient, and into each
/// sample's terms of the parameters' gradients.
struct GroupGradients : GroupSums {
    Index samples;
    In weight;
    In inverse;
    Out slope;
    Out offset;
    Out terms;  ///< [the weight's, and then the bias's][channel][sample]

    GANGLION_EVERYWHERE void operator()(Index sample, Index group) const {
        const auto [first, end] = channels_of(group);
        const float scale = inverse[sample * channels + first];
        float plain = 0;
        float weighted = 0;
        for (Index c = first; c < end; ++c) {
            const float along = weighted_sum(sample, c) * scale;
            terms[c * samples + sample] = along;
            terms[(channels + c) * samples + sample] = plain_sum(sample, c);
            plain = std::fma(weight[c], plain_sum(sample, c), plain);
            weighted = std::fma(weight[c], along, weighted);
        }
        for (Index c = first; c < end; ++c) {
            slope[sample * channels + c] = -scale * scale * weighted / count;
            offset[sample * channels + c] = -scale * plain / count;
        }
    }

    static constexpr const char* name = "group_gradients";
    void operands(const auto& visit) {
        visit.reads(sums, weight, inverse).writes(slope, offset, terms);
    }
};

}  // namespace ganglion
