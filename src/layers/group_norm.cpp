// Group norm. It normalises each group of channels of each sample, whichever ranks hold its rows.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "job/validate.hpp"
#include "layers/op.hpp"
#include "layers/split_sums.hpp"
#include "partition/ghost_windows.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class GroupNormOp final : public Op {
public:
    GroupNormOp(const OpSetting& setting, const GroupNorm& spec) : Op(setting), spec_(spec) {
        fuses_activation = can_fuse_activation();
    }

    void forward(TensorId input, TensorId output) override {
        // The mean first and then the squares about it, so that nothing cancels.
        const TensorId sums = sum_channels(input, zero, TensorId::none);
        schedule.compute({}, {sums, lists_}, [=, this](Frame& frame) {
            frame.backend.map({samples(), groups_, GroupMeans{statistics(frame, sums)}});
        });
        const TensorId squares = sum_channels(input, mean, TensorId::none);
        schedule.compute(cost(), {input, output, squares, lists_}, [=, this](Frame& frame) {
            frame.backend.map(
                {samples(), groups_,
                 GroupGains{statistics(frame, squares), bias_.values(frame), spec_.eps}});
            if (frame[output].size() == 0) return;
            frame.backend.channel_map({.x = frame.image(input),
                                       .centre = list(frame, mean),
                                       .slope = list(frame, gain),
                                       .offset = list(frame, offset),
                                       .out = frame.data(output),
                                       .for_each_sample = true,
                                       .activation = fused_activation()});
        });
    }

    void backward(const BackwardTensors& tensors) override {
        const TensorId sums = sum_channels(tensors.input, mean, tensors.delta);
        const TensorId terms = schedule.scratch(2 * channels_ * samples());
        const TensorId weight_gradient = schedule.gradient(weight_);
        const TensorId bias_gradient = bias_.gradient();
        schedule.compute(
            {}, {sums, terms, weight_gradient, bias_gradient, lists_}, [=, this](Frame& frame) {
                frame.backend.map({samples(), groups_,
                                   GroupGradients{statistics(frame, sums), list(frame, slope),
                                                  samples(), frame.data(terms)}});
                const float* next = frame.data(terms);
                for (const TensorId gradient : {weight_gradient, bias_gradient}) {
                    frame.backend.sum_rows({{channels_, samples()},
                                            sample_grain(),
                                            next,
                                            {.gradient = frame.data(gradient)}});
                    next += channels_ * samples();
                }
            });
        for (const TensorId term : tensors.terms) {
            schedule.compute(
                cost(), {tensors.input, tensors.delta, term, lists_}, [=, this](Frame& frame) {
                    frame.backend.channel_map({frame.image(tensors.input), list(frame, mean),
                                               list(frame, slope), list(frame, offset),
                                               frame.data(term), frame.data(tensors.delta),
                                               list(frame, gain), true});
                });
        }
    }

private:
    /// Arrays with a value for each sample and channel. `zero` is never written.
    enum List : Index { zero = -1, mean, inverse, gain, slope, offset, list_count };

    float* list(const Frame& frame, List which) const {
        return which == zero ? frame.data(zeros_)
                             : frame.data(lists_) + which * samples() * channels_;
    }

    GroupStatistics statistics(const Frame& frame, TensorId sums) const {
        return {channels_,
                group_size_,
                static_cast<float>(group_size_ * layer.input.pixels()),
                frame.data(sums),
                frame.values(weight_),
                list(frame, mean),
                list(frame, inverse),
                list(frame, gain),
                list(frame, offset)};
    }

    /// The two sums of ChannelSums, for each sample.
    TensorId sum_channels(TensorId input, List centre, TensorId factors) {
        return sum_over_rows(
            schedule, Work::memory(schedule[input].floats(), 1), {input, factors, lists_},
            {placed.bands, layer.input.rows}, 1, 2 * channels_,
            [=, this](Frame& frame, const RowSums& out) {
                frame.backend.channel_sums(
                    {frame.image(input), list(frame, centre), frame.data(factors), out, true});
            });
    }

    const GroupNorm& spec_;
    const ParameterLayout& weight_ = parameters[0];
    Index channels_ = weight_.rows.size();
    Index group_size_ = layer.input.channels / spec_.groups;
    Index groups_ = channels_ / group_size_;  ///< of this rank
    Bias bias_{*this, channels_};
    TensorId zeros_ = schedule.zeros(samples() * channels_);
    TensorId lists_ = schedule.scratch(list_count * samples() * channels_);
};

class GroupNormLayer final : public SpecLayer<GroupNorm> {
public:
    std::vector<LayerKey> keys() override {
        return {{"groups", &spec_.groups, true}, {"eps", &spec_.eps}, {"affine", &spec_.affine}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        check_not_negative(layer.key("eps"), spec_.eps);
        check_between(layer.key("groups"), spec_.groups, 1, size_limit);
        if (layer.input.channels % spec_.groups != 0) {
            throw SettingError(layer.key("groups"),
                               fmt::format("is {}, which must divide the channels of its input, {}",
                                           spec_.groups, format_shape(layer.input)));
        }
        layer.centred_values = layer.input.size() / spec_.groups;
        layer.parameters = {{"weight", {layer.input.channels}, constant_values(1), spec_.affine}};
        if (spec_.affine) add_bias(layer, {layer.input.channels}, constant_values(0));
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_channel(layer, request, {}, layer.input.channels / spec_.groups);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<GroupNormOp>(setting, spec_);
    }

    std::vector<Index> inputs_of(const GraphNode& layer, Index neuron) const override {
        const Index channels = layer.input.channels;
        return indices_of({even_part(channels, spec_.groups, neuron / (channels / spec_.groups))});
    }
};

}  // namespace

LayerRegistration group_norm_type() { return LayerRegistration::of<GroupNormLayer>("group_norm"); }

}  // namespace ganglion
