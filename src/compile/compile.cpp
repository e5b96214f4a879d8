#include "compile/compile.hpp"

#include <deque>
#include "compile/pipeline.hpp"
#include "partition/stages.hpp"
#include "passes/passes.hpp"
#include "program/sums.hpp"

namespace ganglion {
namespace {

/// The sum of one of the goal's losses over all replicas, on the last stage. It is 0 on the others.
View total_of_loss(ProgramBuilder& program, std::size_t which) {
    const StepSetting& step = program.step;
    program.enter_loss(step.goal.losses[which]);
    View sum = program.scratch(1).named(nullptr, "loss");
    if (step.is_last_stage() && !step.goal.share.idle()) {
        const View losses = program.program.view(program.program.results.losses[which]);
        program.add(Fold{{0, losses.size()}, program.sample_grain(), 1, sum, PlainSum{losses}});
    } else {
        program.clear(sum);
    }
    if (step.is_last_stage()) sum_over(program, Peers::counterparts, sum);
    return sum;
}

/// Finds the batch's loss, on every stage. It must come before any update, which it cancels if that
/// is not finite.
void add_batch_loss(ProgramBuilder& program) {
    const StepSetting& step = program.step;
    const View sum = total_of_loss(program, 0);
    for (std::size_t which = 1; which < step.goal.losses.size(); ++which)
        program.add_values(sum, total_of_loss(program, which), sum);
    sum_over(program, Peers::pipeline, sum);
    program.add(Map{1, 1 + std::ssize(step.parameters),
                    CheckLoss{sum, program.numbers(), program.rules(), program.halted()}});
}

/// The runs of this stage's layers whose forward pass is made a second time.
std::vector<Range> repeated_segments(const StepSetting& step, Index in_flight) {
    if (!step.placement.recompute) return {};
    std::vector<Range> segments = cut_into_segments(step.graph, step.layers(), in_flight);
    // The last segment would be repeated straight after its first time.
    if (in_flight == 1) segments.pop_back();
    return segments;
}

/// A stage takes as many microbatches forward as there are stages from it on. It then takes one
/// backward and one forward in turn, so that it never holds the activations of more than those.
void add_training(ProgramBuilder& program) {
    const StepSetting& step = program.step;
    const Index count = step.microbatches();
    const Index in_flight =
        std::min(count, step.placement.passes_in_flight(step.coordinates.stage));
    const std::vector<Range> repeated = repeated_segments(step, in_flight);
    const bool pipelined = step.placement.pipelined();
    program.enter(Phase::input);
    program.load_numbers();
    Pipeline pipeline(program);
    Gradients gradients(program);
    std::deque<Microbatch> under_way;
    for (Index started = 0, finished = 0; finished < count;) {
        if (started < std::min(count, finished + in_flight)) {
            program.origin.microbatch = started++;
            Microbatch& microbatch = under_way.emplace_back(program);
            pipeline.receive_inputs(microbatch);
            microbatch.add_forward();
            pipeline.send_outputs(microbatch);
            if (step.is_last_stage()) microbatch.add_losses();
            if (started == count && !pipelined) add_batch_loss(program);
        } else {
            program.origin.microbatch = finished++;
            Microbatch& microbatch = under_way.front();
            pipeline.receive_gradients(microbatch);
            microbatch.add_backward(gradients, repeated);
            pipeline.send_gradients(microbatch);
            under_way.pop_front();
        }
    }
    pipeline.finish();
    if (pipelined) add_batch_loss(program);
    gradients.finish();
}

/// Every stage ends with the outputs and the losses, so that all can score them alike.
void add_inference(ProgramBuilder& program) {
    Pipeline pipeline(program);
    Microbatch microbatch(program);
    pipeline.receive_inputs(microbatch);
    microbatch.add_forward();
    pipeline.send_outputs(microbatch);
    const bool has_outputs = program.step.goal.kind != StepGoal::Kind::remember;
    if (has_outputs) pipeline.share_final_output(microbatch);
    pipeline.finish();
    if (has_outputs) microbatch.add_losses();
}

std::unique_ptr<Program> compile(const StepSetting& step, std::optional<Index> chunk_floats) {
    std::unique_ptr<Program> program = plain_program(step);
    recompute(*program);
    drop_unread(*program);
    if (step.backend == BackendKind::openmp) drop_padding(*program);
    overlap_messages(*program);
    // `reference` runs the unfused instructions, so that `verify` checks these passes too.
    if (step.backend != BackendKind::reference) {
        fuse(*program);
        drop_copies(*program);
    }
    widen_operands(*program);
    if (step.backend == BackendKind::openmp) {
        chain_tasks(*program);
        embed_bands(*program);
    }
    if (step.backend == BackendKind::cuda) hoist_loads(*program);
    if (chunk_floats) route_exchanges(*program, *chunk_floats);
    assign_buffers(*program);
    return program;
}

}  // namespace

std::unique_ptr<Program> plain_program(const StepSetting& step) {
    auto program = std::make_unique<Program>(step);
    ProgramBuilder builder(*program);
    (step.goal.trains() ? add_training : add_inference)(builder);
    return program;
}

std::unique_ptr<Program> compile_step(const StepSetting& step, Index chunk_floats) {
    return compile(step, chunk_floats);
}

std::unique_ptr<Program> compile_outline(const StepSetting& step) { return compile(step, {}); }

}  // namespace ganglion
