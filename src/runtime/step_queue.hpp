#pragma once

#include <array>
#include <deque>
#include <utility>

#include <ganglion/communicator.hpp>

#include "program/program.hpp"

namespace ganglion {

/// Hands steps to an asynchronous back end. They go through two slots in turn, so that the host
/// prepares and uploads a step while the back end runs the one before.
class StepQueue {
public:
    StepQueue(Communicator ranks, Backend& backend)
        : ranks_(std::move(ranks)), slots_{backend.make_step_slot(), backend.make_step_slot()} {}

    /// Begins a step by filling its feeds. Returns where their block is in the back end's memory.
    float* upload(const Program& program, const StepData& data);

    /// Starts the step's work, which must be the same in every call until forget_work(). The first
    /// call runs it plainly, which sizes the back end's scratch memory. Each slot then captures it
    /// once, and replays it from there on. If the work before was forgotten soon after its capture,
    /// as in a short epoch, more calls run plainly first. Work that `needs_host` always does.
    ///
    /// It is collective, since NCCL needs all ranks to capture a message and replay it alike.
    void start(const std::function<void()>& work, bool needs_host);
    void forget_work();
    /// Says once why a capture has failed. From then on, all work runs plainly.
    std::optional<std::string> take_failure() { return std::exchange(failure_, {}); }

    /// Marks the end of the step's work. `outcome` is as in StepSlot::end().
    void end(const StepOutcome* outcome);
    /// Waits for the earliest step whose loss is unread. At most one more may have begun.
    StepOutcome take_outcome();
    void drop_losses() { unread_.clear(); }

private:
    StepSlot& slot() const { return *slots_[turn_]; }
    bool capture(const std::function<void()>& work);

    Communicator ranks_;
    std::array<std::unique_ptr<StepSlot>, 2> slots_;
    std::size_t turn_ = 0;
    std::deque<StepSlot*> unread_;
    Index plain_runs_ = 0;  ///< of the present work
    Index replays_ = 0;
    Index plain_runs_wanted_ = 1;
    bool can_capture_ = true;
    std::optional<std::string> failure_;
};

}  // namespace ganglion
