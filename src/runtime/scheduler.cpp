#include "runtime/scheduler.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "backend/activation.hpp"
#include "layers/losses.hpp"
#include "layers/op.hpp"
#include "runtime/clipping.hpp"
#include "schedule/edges.hpp"
#include "schedule/replica_sums.hpp"

namespace ganglion {
namespace {

/// Calls body(run) for the runs of features that make up a box, in order.
template <class Body>
void for_each_run(const Box& box, Shape shape, Body body) {
    const auto feature = [&](Index channel, Index row) {
        return (channel * shape.rows + row) * shape.columns + box.columns.begin;
    };
    const bool whole_rows = box.columns.size() == shape.columns;
    const Index rows = whole_rows ? box.rows.size() : 1;
    const Index channels = rows == shape.rows && whole_rows ? box.channels.size() : 1;
    for (Index channel = box.channels.begin; channel < box.channels.end; channel += channels) {
        for (Index row = box.rows.begin; row < box.rows.end; row += rows) {
            body(Range{0, channels * rows * box.columns.size()}.shifted(feature(channel, row)));
        }
    }
}

/// Reads this rank's part of the batch into `host`, and copies it to the back end.
void feed(const StepData& step, Shape shape, const Tensor& input, std::vector<float>& host) {
    for (const Box& held : input.boxes()) {
        const Box box = intersect(held, whole(shape));
        if (box.empty()) continue;
        host.resize(box.size() * input.samples());
        float* next = host.data();
        for (Index sample = 0; sample < input.samples(); ++sample) {
            for_each_run(box, shape, [&](Range features) {
                step.read_inputs(sample, features, next);
                next += features.size();
            });
        }
        input.upload(box, Order::channels_first, host);
    }
}

/// Stops a step whose loss is not finite, before it changes any weight.
void require_finite(float loss, Index step) {
    if (std::isfinite(loss)) return;
    throw on_all_ranks(RunError(
        fmt::format("the loss is {} at step {}; try a lower train.lr, or scale the data",
                    std::isnan(loss) ? "NaN (not finite)" : "infinite (not finite)", step)));
}

class Scheduler {
public:
    Scheduler(const Graph& graph, StepSchedule& schedule)
        : graph_(graph),
          schedule_(schedule),
          goal_(schedule.goal),
          layers_(graph.layers.size()),
          replica_sums_(schedule) {}

    void add_step() {
        for (const GraphNode& layer : graph_.layers) add_forward(layer);
        add_loss();
        if (!goal_.trains()) return;
        for (auto layer = graph_.layers.rbegin(); layer != graph_.layers.rend(); ++layer) {
            if (needs_gradient(layer->position)) add_backward(*layer);
        }
        replica_sums_.finish();
        if (!defers_update()) return;
        schedule_.enter(Phase::update);
        if (goal_.clip_norm) add_clipping(schedule_, *goal_.clip_norm);
        for (const ParameterLayout& parameter : schedule_.parameters) add_update(parameter);
    }

private:
    /// What one layer's forward pass leaves for its backward pass.
    struct LayerState {
        Op* op = nullptr;
        std::span<const ParameterLayout> parameters;
        TensorIds inputs{};
        TensorId output{};
        TensorId saved{};       ///< where the activation function's derivative is taken
        TensorIds gradients{};  ///< of the output: one from each reader, the last reader's first
        bool has_derivative = false;  ///< whether its reader has already applied that derivative
        const Layout* latest_reads = nullptr;
        TensorId latest_copy{};
    };

    const LayerPlacement& placed(const GraphNode& layer) const {
        return schedule_.placement.layers[layer.position];
    }
    bool defers_update() const { return goal_.clip_norm || goal_.traced; }
    /// A trace shows the gradient of every layer's output, even where no parameter needs it.
    bool needs_gradient(std::optional<std::size_t> layer) const {
        return layer && (goal_.traced || graph_.layers[*layer].needs_gradient);
    }

    void add_forward(const GraphNode& layer) {
        LayerState& state = layers_[layer.position];
        state.parameters =
            std::span(schedule_.parameters).subspan(parameters_seen_, layer.parameters.size());
        parameters_seen_ += layer.parameters.size();
        for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
            const std::optional<std::size_t> source = layer.inputs[i].source;
            const Connection& connection = placed(layer).inputs[i];
            schedule_.enter(Phase::forward, source ? std::optional(layer.position) : std::nullopt);
            state.inputs.push_back(source ? add_gather(layers_[*source], connection)
                                          : add_feed(connection.reads));
        }
        schedule_.enter(Phase::forward, layer.position);
        const std::shared_ptr op =
            layer.type->make_op({schedule_, layer, placed(layer), state.parameters, state.inputs,
                                 needs_gradient(layer.source())});
        schedule_.own(op);
        state.op = op.get();

        const ActivationFunction function = activation_of(layer);
        state.output = state.saved = schedule_.tensor(placed(layer).writes);
        if (goal_.trains() && needs_input(function))
            state.saved = schedule_.tensor(placed(layer).writes);
        op->forward(state.inputs[0], state.saved);
        if (layer.activation != Activation::identity && !op->fuses_activation) {
            const auto activate = [function, from = state.saved, to = state.output](Frame& frame) {
                frame.backend.activate(function, frame.data(from), frame.data(to),
                                       frame[to].size());
            };
            schedule_.compute(passes_over(state.output, 2), {state.saved, state.output}, activate);
        }
        if (goal_.only_output.value_or(layer.position) == layer.position)
            schedule_.keep(schedule_.results.outputs[layer.position] = state.output);
    }

    /// A reader that needs the same boxes as the reader before it shares that one's copy.
    TensorId add_gather(LayerState& source, const Connection& connection) {
        if (source.latest_reads == nullptr || *source.latest_reads != connection.reads)
            source.latest_copy = gather_input(schedule_, connection, source.output);
        source.latest_reads = &connection.reads;
        return source.latest_copy;
    }

    TensorId add_feed(const Layout& layout) {
        const TensorId input = schedule_.tensor(layout);
        schedule_.compute(
            {}, {input},
            [input, shape = layout.shape, host = std::vector<float>()](Frame& frame) mutable {
                feed(frame.step(), shape, frame[input], host);
            });
        return input;
    }

    void add_loss() {
        const Connection& reader = schedule_.loss().input();
        LayerState& last = layers_.back();
        schedule_.enter(Phase::loss);
        const TensorId outputs = schedule_.results.loss_input =
            gather_input(schedule_, reader, last.output);
        schedule_.keep(outputs);
        if (goal_.kind == StepGoal::Kind::predict) return;
        const std::shared_ptr loss =
            make_loss_op(schedule_, loss_tree_shape(graph_, schedule_.placement));
        schedule_.own(loss);
        loss->forward(outputs);
        if (!goal_.trains()) return;
        add_batch_loss();
        const TensorId gradient = schedule_.tensor(placed(graph_.layers.back()).writes);
        const TensorIds terms = make_terms(schedule_, reader, gradient);
        for (const TensorId term : terms) loss->backward(outputs, term);
        add_terms(schedule_, reader.edge, terms, gradient);
        last.gradients.push_back(gradient);
    }

    /// The mean of the samples' losses, over all replicas.
    void add_batch_loss() {
        const auto own_sum = [count = schedule_.share().own.size(),
                              grain = schedule_.sample_grain()](Frame& frame, Range /*leaves*/,
                                                                std::span<float> sum) {
            const std::vector<float>& losses = frame.step().losses;
            sum[0] = ordered_sum(count, grain,
                                 [&](float so_far, Index i) { return so_far + losses[i]; });
        };
        const auto take_mean = [](Frame& frame, std::span<float> sum) {
            frame.step().batch_loss = sum[0] / frame.step().divisor;
            require_finite(frame.step().batch_loss, frame.step().step);
        };
        const TreeShape tree{.items = &schedule_.placement.replicas, .peers = Peers::counterparts};
        schedule_.reduce<float>({}, {}, tree, 1, own_sum, std::plus<>(), take_mean);
    }

    void add_backward(const GraphNode& layer) {
        const LayerState& state = layers_[layer.position];
        schedule_.enter(Phase::backward, layer.position);
        const TensorId delta = add_delta(layer, state);
        for (std::size_t which = layer.inputs.size(); which-- > 0;)
            add_input_gradient(layer, {which, state.inputs[which], delta, {}});
        add_layer_update(state);
    }

    void add_input_gradient(const GraphNode& layer, BackwardTensors tensors) {
        Op& op = *layers_[layer.position].op;
        const auto finish = [&] {
            if (tensors.which == 0 && layer.learns) op.finish_backward(tensors);
        };
        const std::optional<std::size_t> position = layer.inputs[tensors.which].source;
        if (!position || !needs_gradient(position)) {
            if (layer.learns) op.backward(tensors);
            return finish();
        }
        const GraphNode& source_layer = graph_.layers[*position];
        LayerState& source = layers_[*position];
        const Connection& connection = placed(layer).inputs[tensors.which];
        const TensorId gradient = schedule_.tensor(placed(source_layer).writes);
        source.gradients.push_back(gradient);
        tensors.terms = make_terms(schedule_, connection, gradient);
        // A trace shows the gradient from before the derivative, so a traced step cannot fuse it.
        source.has_derivative = op.fuses_derivative && !goal_.traced && source_layer.readers == 1 &&
                                !needs_input(activation_of(source_layer)) &&
                                tensors.terms == TensorIds{gradient};
        if (source.has_derivative) {
            tensors.fused_derivative = source_layer.activation;
            tensors.saved = source.saved;
        }
        op.backward(tensors);
        add_terms(schedule_, connection.edge, tensors.terms, gradient, finish);
    }

    /// Adds the gradients from a layer's readers in job order, and turns their sum into the
    /// gradient from before the activation function.
    TensorId add_delta(const GraphNode& layer, const LayerState& state) {
        const TensorId gradient = state.gradients.back();
        for (auto other = state.gradients.rbegin() + 1; other != state.gradients.rend(); ++other)
            schedule_.add_tensors(gradient, *other, gradient);
        if (goal_.traced) {
            const TensorId copy = schedule_.tensor(placed(layer).writes);
            schedule_.copy_tensor(gradient, copy);
            schedule_.keep(schedule_.results.output_gradients[layer.position] = copy);
        }
        if (layer.activation == Activation::identity || state.has_derivative) return gradient;
        schedule_.compute(
            passes_over(gradient, 3), {gradient, state.saved},
            [gradient, function = activation_of(layer), saved = state.saved](Frame& frame) {
                frame.backend.activate_backward(function, frame.data(saved), frame.data(gradient),
                                                frame[gradient].size());
            });
        return gradient;
    }

    /// Starts to add a layer's gradients over the replicas. Each is applied when its sum is done,
    /// unless that has to wait for all of them.
    void add_layer_update(const LayerState& state) {
        if (state.op->fuses_update && schedule_.updates_in_passing()) return;
        for (const ParameterLayout& parameter : state.parameters) {
            if (!parameter.trained()) continue;
            const auto apply = [this, &parameter] {
                if (!defers_update()) add_update(parameter);
            };
            if (state.op->sums_over_replicas) {
                apply();
            } else {
                replica_sums_.add(schedule_.gradient(parameter), parameter.floats, apply);
            }
        }
        replica_sums_.advance();
    }

    void add_update(const ParameterLayout& parameter) {
        if (!parameter.trained()) return;
        const TensorId gradient = schedule_.gradient(parameter);
        schedule_.compute(passes_over(gradient, 2 + 2 * goal_.optimizer_arrays), {gradient},
                          [&parameter, gradient](Frame& frame) {
                              frame.backend.update(frame.step().updates[parameter.index],
                                                   frame.slots(parameter, gradient),
                                                   parameter.floats);
                          });
    }

    Work passes_over(TensorId tensor, Index passes) const {
        return Work::memory(schedule_[tensor].floats(), passes);
    }

    const Graph& graph_;
    StepSchedule& schedule_;
    const StepGoal& goal_;
    std::vector<LayerState> layers_;
    ReplicaSums replica_sums_;
    std::size_t parameters_seen_ = 0;
};

}  // namespace

std::unique_ptr<StepSchedule> schedule_step(const Graph& graph, const Placement& placement,
                                            int rank, BackendKind backend, const StepGoal& goal) {
    auto schedule = std::make_unique<StepSchedule>(graph, placement, rank, backend, goal);
    Scheduler(graph, *schedule).add_step();
    schedule->finish();
    return schedule;
}

double schedule_bytes(const StepSchedule& schedule) {
    double floats = 0;
    for (const ParameterLayout& parameter : schedule.parameters) {
        const Index copies = 1 + (parameter.trained() ? schedule.goal.optimizer_arrays : 0);
        floats += static_cast<double>(parameter.floats) * static_cast<double>(copies);
    }
    for (const BufferPlan& buffer : schedule.buffers())
        floats += static_cast<double>(buffer.floats);
    // A rank receives about as many terms of a sum as it sends.
    for (const Action& action : schedule.actions()) {
        const auto* exchange = std::get_if<StartExchange>(&action.what);
        if (exchange == nullptr || exchange->route->from.join == Terms::Join::copy) continue;
        for (const TensorId term : exchange->terms)
            floats += static_cast<double>(schedule[term].floats());
    }
    return floats * sizeof(float);
}

}  // namespace ganglion
