#include "runtime/runner.hpp"

#include <ganglion/error.hpp>

#include "backend/step_formulas.hpp"
#include "base/clock.hpp"
#include "comm/activity.hpp"

namespace ganglion {
namespace {

const char* activity_of(const Origin& origin) {
    switch (origin.phase) {
        case Phase::input: return origin.layer ? "reading a batch for layer " : "reading a batch";
        case Phase::forward: return "the forward pass of layer ";
        case Phase::loss: return "the loss";
        case Phase::recompute:
        case Phase::backward:
        case Phase::parameter_gradient: return "the backward pass of layer ";
        case Phase::pipeline: return "the messages between stages";
        case Phase::totals:
            return origin.layer ? "the sum of the gradients of layer "
                                : "the norm of the gradients";
        case Phase::update: return origin.layer ? "the update of layer " : "the update";
    }
    return "";
}

}  // namespace

Runner::Runner(const RankGroups& groups, const Graph& graph, Backend& backend, Carrier& carrier,
               const ParameterStore& parameters)
    : groups_(groups),
      graph_(graph),
      backend_(backend),
      carrier_(carrier),
      memory_(backend, parameters),
      costs_(graph.layers.size()) {
    if (backend.asynchronous()) queue_.emplace(groups.all, backend);
}

void Runner::load(std::shared_ptr<const Program> program) {
    // A traced step holds every gradient, which is more memory than the others should keep.
    if (program_ && program_->step.goal.traced) memory_.free_buffers();
    if (queue_) queue_->forget_work();
    program_.reset();
    memory_.load(*program);
    assign_lanes(*program);
    const std::vector<Instruction>& all = program->instructions;
    const auto pauses = [&](const Instruction& each) {
        return program->step.goal.traced && each.origin.phase == Phase::update;
    };
    pause_ = std::find_if(all.begin(), all.end(), pauses) - all.begin();
    calls_host_ = std::any_of(all.begin(), all.end(), std::mem_fn(&Instruction::as<HostCall>));
    program_ = std::move(program);
}

/// Lists that are not under way at the same time share a lane.
void Runner::assign_lanes(const Program& program) {
    std::vector<std::size_t> idle;
    std::size_t count = 0;
    lanes_.assign(program.message_lists, 0);
    step_bytes_ = 0;
    for (const Instruction& instruction : program.instructions) {
        if (const auto* finish = instruction.as<FinishMessages>())
            idle.push_back(lanes_[finish->number]);
        const auto* start = instruction.as<StartMessages>();
        if (start == nullptr) continue;
        if (idle.empty()) idle.push_back(count++);
        lanes_[start->number] = idle.back();
        idle.pop_back();
        for (const Message& each : start->sends) step_bytes_ += program.bytes_of(each.data.view());
    }
}

Tensor Runner::result(TensorId id) const {
    const TensorPlan& plan = (*program_)[id];
    return {&backend_, {memory_.start(id), plan.precision()}, plan.boxes, plan.order, plan.samples};
}

const StepOutcome* Runner::outcome() const {
    return &reinterpret_cast<const StepNumbers*>(memory_.start(program_->results.numbers))->outcome;
}

ReductionTree& Runner::tree(const TreeShape& shape) {
    const Communicator& ranks = groups_[shape.peers];
    const Index count = shape.elements({ranks.rank(), ranks.rank() + 1}).size();
    return trees_.try_emplace(shape, ranks, count, shape.grain).first->second;
}

void Runner::run_tasks() {
    const std::span<const Task> tasks = memory_.tasks(next_);
    if (step_->is_spot_checked) {
        const std::optional<std::size_t> layer = program_->instructions[next_].origin.layer;
        for (const Task& task : tasks)
            spot_checker_.run(task, layer ? &graph_.layers[*layer] : nullptr);
    } else {
        backend_.run_chain(tasks);
    }
    if (after_task) after_task(tasks[0]);
    carrier_.progress();
}

void Runner::perform(const Load& load) { fill(load.feed, *step_, memory_.span(load.to.view())); }

void Runner::perform(const HostCall& call) {
    std::vector<std::vector<float>> inputs;
    std::vector<std::vector<float>> outputs;
    for (const In input : call.inputs) {
        const std::span<const float> values = memory_.span(input.view());
        backend_.download(values.data(), inputs.emplace_back(values.size()));
    }
    outputs.reserve(call.outputs.size());
    for (const Out output : call.outputs) outputs.emplace_back(memory_.span(output.view()).size());
    call.function({*step_, inputs, outputs, call.tree ? &tree(*call.tree) : nullptr});
    for (std::size_t i = 0; i < outputs.size(); ++i)
        backend_.upload(outputs[i], memory_.span(call.outputs[i].view()).data());
}

void Runner::perform(const StartMessages& list) {
    const auto locate = [&](const std::vector<Message>& messages, std::vector<Parcel>& parcels) {
        parcels.clear();
        for (const auto& [peer, data] : messages) {
            const std::span<std::byte> bytes = memory_.bytes(data.view());
            if (!bytes.empty()) parcels.push_back({program_->rank_of(list.peers, peer), bytes});
        }
    };
    locate(list.sends, parcels_.sends);
    locate(list.receives, parcels_.receives);
    carrier_.start(lanes_[list.number], parcels_);
    if (list.peers == Peers::pipeline) carrier_.flush(lanes_[list.number]);
    if (!carrier_.is_queued()) return;
    for (const Parcel& sent : parcels_.sends) groups_.all.count_sent(std::ssize(sent.bytes));
}

void Runner::perform(const FinishMessages& list) { carrier_.finish(lanes_[list.number]); }

void Runner::perform(const auto& /*operation*/) {
    throw RunError("internal error: a program was run before all of its passes");
}

void Runner::run(const StepData& data) {
    step_ = &data;
    next_ = 0;
    if (data.is_spot_checked)
        spot_checker_.begin_round(element_hash(data.step, groups_.all.rank()));
    memory_.find_homes(data, queue_ ? queue_->upload(*program_, data) : nullptr);
    const StepGoal& goal = program_->step.goal;
    if (queue_ && goal.trains() && !goal.traced &&
        (groups_.all.size() == 1 || carrier_.is_queued())) {
        run_training_on_gpu();
    } else {
        run_up_to(pause_);
    }
    if (queue_) queue_->end(goal.trains() ? outcome() : nullptr);
}

void Runner::run_training_on_gpu() {
    const Index serial = step_->optimizer->serial();
    if (std::exchange(optimizer_serial_, serial) != serial) queue_->forget_work();
    const Index sent_after = groups_.all.traffic().bytes_sent + step_bytes_;
    const auto work = [&] {
        next_ = 0;  // a capture that fails is followed by a plain run
        run_up_to(pause_);
    };
    // A replay runs no code on the host, so it can neither time the layers nor count the bytes.
    const bool needs_host = calls_host_ || waits_after_layers_ || !instruction_seconds_.empty() ||
                            after_task || step_->is_spot_checked;
    queue_->start(work, needs_host);
    if (!calls_host_) groups_.all.count_sent(sent_after - groups_.all.traffic().bytes_sent);
}

void Runner::resume(const StepData& data) {
    step_ = &data;
    run_up_to(program_->instructions.size());
    if (queue_) queue_->end(nullptr);
}

void Runner::recover() {
    if (queue_) queue_->drop_losses();
    backend_.run(Clear{memory_.halted(), 1});
}

void Runner::run_up_to(std::size_t end) {
    const std::vector<Instruction>& all = program_->instructions;
    for (double start = now(); next_ < end;) {
        const Origin& origin = all[next_].origin;
        const Activity activity(activity_of(origin),
                                origin.layer ? graph_.layers[*origin.layer].name.c_str() : "");
        const Traffic before = groups_.all.traffic();
        for (; next_ < end && all[next_].origin == origin; ++next_) perform_next();
        if (waits_after_layers_) backend_.wait();
        const double earlier = std::exchange(start, now());
        add_cost(origin, start - earlier, before);
    }
}

void Runner::perform_next() {
    const bool is_timed = next_ < instruction_seconds_.size();
    const double start = is_timed ? now() : 0;
    std::visit([this](const auto& operation) { this->perform(operation); },
               program_->instructions[next_].operation());
    if (!is_timed) return;
    backend_.wait();
    instruction_seconds_[next_] += now() - start;
}

void Runner::add_cost(const Origin& origin, double seconds, const Traffic& before) {
    if (!origin.layer || origin.phase == Phase::input) return;
    LayerCost& cost = costs_[*origin.layer];
    const Traffic after = groups_.all.traffic();
    const double on_messages = after.seconds - before.seconds;
    cost.message_seconds += on_messages;
    (origin.phase == Phase::forward ? cost.forward_seconds : cost.backward_seconds) +=
        seconds - on_messages;
    cost.bytes_sent += after.bytes_sent - before.bytes_sent;
}

void Runner::restart_costs(bool waited_for) {
    costs_.assign(costs_.size(), {});
    waits_after_layers_ = waited_for;
}

}  // namespace ganglion
