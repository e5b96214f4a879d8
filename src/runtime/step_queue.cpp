#include "runtime/step_queue.hpp"

#include <ganglion/error.hpp>

#include "comm/activity.hpp"

namespace ganglion {

float* StepQueue::upload(const Program& program, const StepData& data) {
    const Activity activity("reading a batch");
    turn_ = 1 - turn_;
    const std::span<float> block = slot().inputs(program.block_floats());
    for (const BlockFeed& each : program.block)
        fill(each.feed, data, block.subspan(each.place.begin, each.place.size()));
    return slot().upload();
}

void StepQueue::start(const std::function<void()>& work, bool needs_host) {
    enum Way { replayed, captured, plain };  // the last that any rank needs is taken by all
    const bool may_capture = can_capture_ && plain_runs_ >= plain_runs_wanted_;
    const Index way = ranks_.max(needs_host            ? plain
                                 : slot().can_replay() ? replayed
                                 : may_capture         ? captured
                                                       : plain);
    if (way == replayed || (way == captured && capture(work))) {
        slot().replay();
        ++replays_;
    } else {
        work();
        ++plain_runs_;
    }
}

bool StepQueue::capture(const std::function<void()>& work) {
    try {
        ranks_.agree([&] { slot().capture(work); });
    } catch (const RunError& error) {
        // If the fault is not the capture's, the plain run meets it again.
        can_capture_ = false;
        failure_ = error.what();
        forget_work();
    }
    return can_capture_;
}

void StepQueue::forget_work() {
    for (const auto& each : slots_) each->forget_capture();
    // A capture costs the host as much as several steps of plain launches.
    constexpr Index worthwhile = 16;
    if (replays_ > 0) plain_runs_wanted_ = replays_ < worthwhile ? worthwhile : 1;
    plain_runs_ = replays_ = 0;
}

void StepQueue::end(const StepOutcome* outcome) {
    slot().end(outcome);
    if (outcome != nullptr) unread_.push_back(&slot());
}

StepOutcome StepQueue::take_outcome() {
    const Activity activity("the wait for the GPU");
    StepSlot* const earliest = unread_.front();
    unread_.pop_front();
    return earliest->outcome();
}

}  // namespace ganglion
