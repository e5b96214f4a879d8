#pragma once

#include <functional>
#include <span>

#include <ganglion/shape.hpp>
#include "backend/step_formulas.hpp"

namespace ganglion {

/// Carries one step's inputs to an asynchronous back end, and its loss back. The copies overlap
/// with the back end's other work. For each step, call inputs() and upload(), give the back end the
/// step's work or replay() it, and call end().
class StepSlot {
public:
    StepSlot() = default;
    StepSlot(const StepSlot&) = delete;
    StepSlot& operator=(const StepSlot&) = delete;
    virtual ~StepSlot() = default;

    /// Waits until the slot's previous step has ended, and returns host memory for the inputs.
    virtual std::span<float> inputs(Index floats) = 0;
    /// Returns where the back end's later work finds the inputs. For inputs of the same size, that
    /// is always the same place.
    virtual float* upload() = 0;

    /// Records the calls that `work` makes of the back end, without running them. They must have
    /// run once before, and must not allocate, upload, download or wait. Throws a RunError if they
    /// cannot be recorded, and the back end is then as it was.
    virtual void capture(const std::function<void()>& work) = 0;
    /// False if no calls are recorded, or if memory that they use has moved since.
    virtual bool can_replay() = 0;
    /// Starts the recorded calls, with the arguments that they had.
    virtual void replay() = 0;
    virtual void forget_capture() = 0;

    /// Marks the end of the work that uses the inputs. `outcome` is null or lies among them, and is
    /// copied to the host after that work.
    virtual void end(const StepOutcome* outcome) = 0;
    /// Waits until the step has ended.
    virtual StepOutcome outcome() = 0;
};

}  // namespace ganglion
