// Batch norm. It normalises each channel over the whole batch, whichever ranks hold its rows and
// samples.

#include "job/validate.hpp"
#include "layers/op.hpp"
#include "layers/split_sums.hpp"
#include "partition/image_placement.hpp"
#include "schedule/shards.hpp"

namespace ganglion {
namespace {

bool uses_batch(const BatchNorm& spec, const LayerOptions& options) {
    return spec.statistics ? spec.statistics == Statistics::batch : !options.frozen;
}

class BatchNormOp final : public Op {
public:
    BatchNormOp(const OpSetting& setting, const BatchNorm& spec) : Op(setting), spec_(spec) {
        fuses_activation = can_fuse_activation();
        sums_over_replicas = true;
    }

    void forward(TensorId input, TensorId output) override {
        TensorId squares = TensorId::none;  // with none, the running statistics are used
        if (schedule.goal.trains() && layer.centres_over_batch) {
            // The mean first and then the squares about it, so that nothing cancels.
            const TensorId sums = sum_channels(input, zero, TensorId::none);
            schedule.compute({}, {sums, lists_}, [=, this](Frame& frame) {
                frame.backend.map({1, channels_, BatchMeans{statistics(frame, sums)}});
            });
            squares = sum_channels(input, mean, TensorId::none);
        }
        schedule.compute(cost(), {input, output, squares, lists_}, [=, this](Frame& frame) {
            const BatchGains gains{statistics(frame, squares),
                                   frame.values(weight_),
                                   frame.values(running_mean_),
                                   frame.values(running_var_),
                                   spec_.eps,
                                   is_repeat ? 0 : spec_.momentum,
                                   frame.halted()};
            frame.backend.map({1, channels_, gains});
            if (frame[output].size() == 0) return;
            frame.backend.channel_map({.x = frame.image(input),
                                       .centre = list(frame, mean),
                                       .slope = list(frame, gain),
                                       .offset = bias_.values(frame),
                                       .out = frame.data(output),
                                       .activation = fused_activation()});
        });
    }

    void backward(const BackwardTensors& tensors) override {
        if (layer.needs_whole_batch) add_parameter_gradients(tensors);
        for (const TensorId term : tensors.terms) {
            const TensorIds uses{tensors.input, tensors.delta, term, lists_};
            schedule.compute(cost(), uses, [=, this](Frame& frame) {
                frame.backend.channel_map(input_gradient(frame, tensors, term));
            });
        }
    }

private:
    /// Stored statistics do not depend on the input, so its gradient is only the scaled delta.
    ChannelMap input_gradient(const Frame& frame, const BackwardTensors& tensors,
                              TensorId term) const {
        if (!layer.centres_over_batch) {
            return {frame.image(tensors.delta), list(frame, zero), list(frame, gain),
                    list(frame, zero), frame.data(term)};
        }
        return {frame.image(tensors.input), list(frame, mean), list(frame, slope),
                list(frame, offset),        frame.data(term),  frame.data(tensors.delta),
                list(frame, gain)};
    }

    /// Also finds the slope and the offset of the input's gradient.
    void add_parameter_gradients(const BackwardTensors& tensors) {
        const TensorId sums = sum_channels(tensors.input, mean, tensors.delta);
        const TensorId weight_gradient = schedule.gradient(weight_);
        const TensorId bias_gradient = bias_.gradient();
        schedule.compute(
            {}, {sums, lists_, weight_gradient, bias_gradient}, [=, this](Frame& frame) {
                const BatchGradients gradients{statistics(frame, sums), frame.data(weight_gradient),
                                               frame.data(bias_gradient), list(frame, slope),
                                               list(frame, offset)};
                frame.backend.map({1, channels_, gradients});
            });
    }

    /// Arrays with a value for each channel. `zero` is never written.
    enum List : Index { zero = -1, mean, inverse, gain, slope, offset, list_count };

    float* list(const Frame& frame, List which) const {
        return which == zero ? frame.data(zeros_) : frame.data(lists_) + which * channels_;
    }

    BatchStatistics statistics(const Frame& frame, TensorId sums) const {
        const Index count = schedule.share().batch * layer.output.pixels();
        return {channels_,         static_cast<float>(count), frame.data(sums),
                list(frame, mean), list(frame, inverse),      list(frame, gain)};
    }

    /// The two sums of ChannelSums, over the whole batch.
    TensorId sum_channels(TensorId input, List centre, TensorId factors) {
        const TensorId sums =
            sum_over_pixels(schedule, Work::memory(schedule[input].floats(), 1),
                            {input, factors, lists_}, {placed.bands, layer.input.rows},
                            2 * channels_, [=, this](Frame& frame, const RowSums& out) {
                                frame.backend.channel_sums({frame.image(input), list(frame, centre),
                                                            frame.data(factors), out});
                            });
        sum_over_replicas(schedule, sums, 2 * channels_);
        return sums;
    }

    const BatchNorm& spec_;
    const ParameterLayout& weight_ = parameters[0];
    const ParameterLayout& running_mean_ = parameter("running_mean");
    const ParameterLayout& running_var_ = parameter("running_var");
    Index channels_ = weight_.rows.size();
    Bias bias_{*this, channels_};
    TensorId zeros_ = schedule.zeros(channels_);
    TensorId lists_ = schedule.scratch(list_count * channels_);  ///< [List][channel]
};

class BatchNormLayer final : public SpecLayer<BatchNorm> {
public:
    std::vector<LayerKey> keys() override {
        return {{"eps", &spec_.eps},
                {"momentum", &spec_.momentum},
                {.name = "affine", .field = &spec_.affine, .always_stored = false},
                {"statistics", &spec_.statistics}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        check_not_negative(layer.key("eps"), spec_.eps);
        if (spec_.momentum != 1) check_fraction(layer.key("momentum"), spec_.momentum);
        layer.centres_over_batch = uses_batch(spec_, options);
        layer.centred_values = layer.centres_over_batch ? layer.output.pixels() : 0;
        // The weight's gradient is scaled after it has been summed over the whole batch.
        layer.needs_whole_batch = layer.centres_over_batch || (spec_.affine && !options.frozen);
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
