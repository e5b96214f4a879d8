// Batch norm. It normalises each channel over the whole batch, whichever ranks hold its rows and
// samples.

#include "job/validate.hpp"
#include "layers/op.hpp"
#include "layers/split_sums.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

bool uses_batch(const BatchNorm& spec, const LayerOptions& options) {
    return spec.statistics ? spec.statistics == Statistics::batch : !options.frozen;
}

class BatchNormOp final : public Op {
public:
    BatchNormOp(const OpSetting& setting, const BatchNorm& spec) : Op(setting), spec_(spec) {}

    void forward(const View& input, const View& output) override {
        const View running_mean = program.values(*parameter("running_mean"));
        const View running_var = program.values(*parameter("running_var"));
        BatchGains gains{1, running_var, program.values(weight_), spec_.eps, inverse_, gain_};
        mean_ = running_mean;
        if (step.goal.trains() && layer.centring.over_batch) {
            // The mean first and then the squares about it, so that nothing cancels.
            mean_ = program.scratch(channels_);
            program.add(Map{1, channels_, BatchMeans{count_, sum_channels(input, zeros_), mean_}});
            gains = {count_,          sum_channels(input, mean_).from(channels_),
                     gains.weight,    spec_.eps,
                     inverse_,        gain_,
                     mean_,           running_mean,
                     running_var,     spec_.momentum,
                     program.halted()};
        }
        program.add(Map{1, channels_, gains});
        program.add(ChannelMap{input.image(), mean_, gain_, bias(channels_), output});
    }

    void backward(const BackwardViews& views) override {
        if (layer.centring.over_batch) parameter_gradients(views);
        for (const View& term : views.terms) {
            // Stored statistics do not depend on the input, whose gradient is then the scaled
            // delta.
            program.add(layer.centring.over_batch
                            ? ChannelMap{views.input.image(), mean_, slope_, offset_, term,
                                         views.delta, gain_}
                            : ChannelMap{views.delta.image(), zeros_, gain_, zeros_, term});
        }
    }

    /// The same sums give the slope and the offset of the input's gradient.
    void parameter_gradients(const BackwardViews& views) override {
        if (slope_) return;
        slope_ = program.scratch(channels_);
        offset_ = program.scratch(channels_);
        const View sums = sum_channels(views.input, mean_, views.delta);
        program.add(
            Map{1, channels_,
                BatchGradients{channels_, count_, sums, inverse_, gain_, program.gradient(weight_),
                               has_bias() ? bias_gradient() : program.scratch(channels_), slope_,
                               offset_}});
    }

    bool sums_over_replicas() const override { return true; }

private:
    /// The two sums of ChannelSums, over the whole batch.
    View sum_channels(const View& input, const View& centre, const View& factors = {}) {
        const View sums =
            sum_over_pixels(program, {placed.bands, layer.input.rows}, 2 * channels_,
                            summed_by(program, ChannelSums{input.image(), centre, factors}));
        if (step.goal.share.idle()) program.clear(sums);
        sum_over(program, Peers::counterparts, sums);
        return sums;
    }

    const BatchNorm& spec_;
    const ParameterLayout& weight_ = parameters[0];
    Index channels_ = weight_.rows.size();
    float count_ = static_cast<float>(step.goal.share.batch * positions * layer.output.pixels());
    // Each of these has a value for each channel.
    View zeros_ = program.zeros(channels_);
    View inverse_ = program.scratch(channels_);
    View gain_ = program.scratch(channels_);
    View mean_;
    View slope_;
    View offset_;
};

class BatchNormLayer final : public SpecLayer<BatchNorm> {
public:
    std::vector<LayerKey> keys() override {
        return {{"eps", &spec_.eps},
                {"momentum", &spec_.momentum},
                {"affine", &spec_.affine},
                {"statistics", &spec_.statistics}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        check_not_negative(layer.key("eps"), spec_.eps);
        if (spec_.momentum != 1) check_fraction(layer.key("momentum"), spec_.momentum);
        layer.storage = layer.precision;
        layer.centring.over_batch = uses_batch(spec_, options);
        layer.centring.values = layer.centring.over_batch ? layer.output.pixels() : 0;
        // The weight's gradient is scaled after it has been summed over the whole batch.
        layer.split.needs_whole_batch =
            layer.centring.over_batch || (spec_.affine && !options.frozen);
        const std::vector shape{layer.output.channels};
        // Freezing has an effect on the statistics, so it is allowed without `affine` too.
        layer.parameters = {{"weight", shape, constant_values(1), spec_.affine || options.frozen}};
        if (spec_.affine) add_bias(layer, shape, constant_values(0));
        layer.parameters.push_back({"running_mean", shape, constant_values(0), false});
        layer.parameters.push_back({"running_var", shape, constant_values(1), false});
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_channel(layer, request);
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<BatchNormOp>(setting, spec_);
    }
};

}  // namespace

LayerRegistration batch_norm_type() { return LayerRegistration::of<BatchNormLayer>("batch_norm"); }

}  // namespace ganglion
