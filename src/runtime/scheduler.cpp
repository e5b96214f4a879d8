#include "runtime/scheduler.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "partition/stages.hpp"
#include "runtime/pipeline.hpp"

namespace ganglion {
namespace {

/// Stops a step whose loss is not finite, before it changes any weight.
void require_finite(float loss, Index step) {
    if (std::isfinite(loss)) return;
    throw on_all_ranks(RunError(
        fmt::format("the loss is {} at step {}; try a lower train.lr, or scale the data",
                    std::isnan(loss) ? "NaN (not finite)" : "infinite (not finite)", step)));
}

/// The mean of the samples' losses over all replicas, which the last stage tells the others.
void add_batch_loss(StepSchedule& schedule) {
    const Placement& placement = schedule.placement;
    schedule.enter(Phase::loss);
    const auto own_sum = [count = schedule.share().own.size(), grain = schedule.sample_grain()](
                             Frame& frame, Range /*leaves*/, std::span<float> sum) {
        const std::vector<float>& losses = frame.step().losses;
        sum[0] =
            ordered_sum(count, grain, [&](float so_far, Index i) { return so_far + losses[i]; });
    };
    const auto take_mean = [](Frame& frame, std::span<float> sum) {
        frame.step().batch_loss = sum[0] / frame.step().divisor;
    };
    const bool is_last = schedule.is_last_stage();
    if (is_last) {
        schedule.reduce<float>({}, {}, {.items = &placement.replicas, .peers = Peers::counterparts},
                               1, own_sum, std::plus<>(), take_mean);
    }
    const auto own_mean = [is_last](Frame& frame, Range /*leaves*/, std::span<float> mean) {
        mean[0] = is_last ? frame.step().batch_loss : -0.0F;  // which changes no sum
    };
    const auto check = [](Frame& frame, std::span<float> mean) {
        require_finite(frame.step().batch_loss = mean[0], frame.step().step);
    };
    schedule.reduce<float>({}, {}, {.items = &placement.pipeline, .peers = Peers::pipeline}, 1,
                           own_mean, std::plus<>(), check);
}

/// The runs of this stage's layers whose forward pass is made a second time.
std::vector<Range> repeated_segments(const Graph& graph, const StepSchedule& schedule,
                                     Index in_flight) {
    if (!schedule.placement.recompute) return {};
    std::vector<Range> segments = cut_into_segments(graph, schedule.layers(), in_flight);
    // The last segment would be repeated straight after its first time.
    if (in_flight == 1) segments.pop_back();
    return segments;
}

/// A stage takes as many microbatches forward as there are stages from it on. It then takes one
/// backward and one forward in turn, so that it never holds the activations of more than those.
void add_training(const Graph& graph, StepSchedule& schedule) {
    const Index count = schedule.microbatches();
    const Index in_flight =
        std::min(count, schedule.placement.passes_in_flight(schedule.seat.stage));
    const std::vector<Range> repeated = repeated_segments(graph, schedule, in_flight);
    const bool pipelined = schedule.placement.pipelined();
    Pipeline pipeline(graph, schedule);
    Gradients gradients(schedule);
    std::deque<Pass> passes;
    for (Index started = 0, finished = 0; finished < count;) {
        if (started < std::min(count, finished + in_flight)) {
            Pass& pass = passes.emplace_back(graph, schedule, started++);
            pass.enter();
            pipeline.receive_inputs(pass);
            pass.add_forward();
            pipeline.send_outputs(pass);
            if (schedule.is_last_stage()) pass.add_loss();
            if (started == count && !pipelined) add_batch_loss(schedule);
        } else {
            Pass& pass = passes.front();
            pass.enter();
            pipeline.receive_gradients(pass);
            pass.add_backward(gradients, repeated);
            pipeline.send_gradients(pass);
            passes.pop_front();
            ++finished;
        }
    }
    pipeline.finish();
    if (pipelined) add_batch_loss(schedule);
    gradients.finish();
}

/// Every stage ends with the outputs and the losses, so that all can score them alike.
void add_inference(const Graph& graph, StepSchedule& schedule) {
    Pipeline pipeline(graph, schedule);
    Pass pass(graph, schedule, 0);
    pipeline.receive_inputs(pass);
    pass.add_forward();
    pipeline.send_outputs(pass);
    pipeline.share_final_output(pass);
    pipeline.finish();
    pass.add_loss();
}

}  // namespace

std::unique_ptr<StepSchedule> schedule_step(const Graph& graph, const Placement& placement,
                                            int rank, BackendKind backend, const StepGoal& goal) {
    auto schedule = std::make_unique<StepSchedule>(graph, placement, rank, backend, goal);
    (goal.trains() ? add_training : add_inference)(graph, *schedule);
    schedule->finish();
    return schedule;
}

double schedule_bytes(const StepSchedule& schedule) {
    double floats = 0;
    for (const ParameterLayout& parameter : schedule.parameters) {
        const Index arrays = parameter.trained() ? schedule.goal.optimizer_arrays : 0;
        floats += static_cast<double>(parameter.floats) +
                  static_cast<double>(parameter.shard_floats) * static_cast<double>(arrays);
    }
    for (const BufferPlan& buffer : schedule.buffers())
        floats += static_cast<double>(buffer.floats);
    // A rank receives about as many terms of a sum as it sends, and each route has its own buffer.
    std::set<const ExchangeRoute*> counted;
    for (const Action& action : schedule.actions()) {
        const auto* exchange = std::get_if<StartExchange>(&action.what);
        if (exchange == nullptr || exchange->route->from.join == Terms::Join::copy ||
            !counted.insert(exchange->route).second)
            continue;
        for (const TensorId term : exchange->terms)
            floats += static_cast<double>(schedule[term].floats());
    }
    return floats * sizeof(float);
}

}  // namespace ganglion
