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
    GroupNormOp(const OpSetting& setting, const GroupNorm& spec) : Op(setting), spec_(spec) {}

    void forward(const View& input, const View& output) override {
        const View offset = new_list();
        // The mean first and then the squares about it, so that nothing cancels.
        program.add(
            Map{samples, groups_,
                GroupMeans{sum_channels(input, program.zeros(samples * channels_)), mean_}});
        program.add(Map{samples, groups_,
                        GroupGains{sum_channels(input, mean_), program.values(weight_),
                                   bias(channels_), spec_.eps, inverse_, gain_, offset}});
        program.add(ChannelMap{input.image(), mean_, gain_, offset, output, {}, {}, true});
    }

    void backward(const BackwardViews& views) override {
        sum_delta(views);
        for (const View& term : views.terms)
            program.add(ChannelMap{views.input.image(), mean_, slope_, offset_, term, views.delta,
                                   gain_, true});
    }

    void parameter_gradients(const BackwardViews& views) override {
        sum_delta(views);
        sum_over_samples(terms_.part(0, channels_ * samples), program.gradient(weight_));
        if (has_bias()) sum_over_samples(terms_.from(channels_ * samples), bias_gradient());
    }

private:
    /// An array with a value for each sample and channel.
    View new_list() { return program.scratch(samples * channels_); }

    /// The two sums of ChannelSums, for each sample.
    GroupSums sum_channels(const View& input, const View& centre, const View& factors = {}) {
        return {channels_, group_size_, static_cast<float>(group_size_ * layer.input.pixels()),
                sum_over_rows(
                    program, {placed.bands, layer.input.rows}, 1, 2 * channels_,
                    summed_by(program, ChannelSums{input.image(), centre, factors, {}, true}))};
    }

    void sum_delta(const BackwardViews& views) {
        if (terms_) return;
        terms_ = program.scratch(2 * channels_ * samples);
        program.add(
            Map{samples, groups_,
                GroupGradients{sum_channels(views.input, mean_, views.delta), samples,
                               program.values(weight_), inverse_, slope_, offset_, terms_}});
    }

    const GroupNorm& spec_;
    const ParameterLayout& weight_ = parameters[0];
    Index channels_ = weight_.rows.size();
    Index group_size_ = layer.input.channels / spec_.groups;
    Index groups_ = channels_ / group_size_;  ///< of this rank
    View mean_ = new_list();
    View inverse_ = new_list();
    View gain_ = new_list();
    View slope_ = new_list();
    View offset_ = new_list();
    View terms_;  ///< as GroupGradients::terms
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
        layer.storage = layer.precision;
        layer.centring.values = layer.input.size() / spec_.groups;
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
