#pragma once

// What an action sees while it runs.

#include <ganglion/loss.hpp>

#include "backend/tensor.hpp"
#include "schedule/step_schedule.hpp"

namespace ganglion {

/// What changes from one run of a schedule to the next.
struct StepData {
    /// read_inputs(sample, features, out) supplies a run of the features of one of this replica's
    /// samples. Each rank asks only for those that its first layer reads.
    std::function<void(Index sample, Range features, float* out)> read_inputs{};
    std::vector<float> targets{};  ///< [this rank's outputs, or its pixels][samples]
    Loss* own_loss = nullptr;      ///< for LossKind::custom

    Index step = 0;  ///< counted from 1
    Update update{};
    const OptimizerState* optimizer = nullptr;

    std::vector<float> losses{};  ///< a result: one for each of this replica's samples
    float batch_loss = 0;         ///< a result: the mean over all replicas
};

class Frame {
public:
    Frame(Backend& its_backend, const ParameterStore& its_parameters, std::uint64_t its_seed)
        : backend(its_backend), parameters(its_parameters), seed(its_seed) {}
    Frame(const Frame&) = delete;
    Frame& operator=(const Frame&) = delete;
    virtual ~Frame() = default;

    Backend& backend;
    const ParameterStore& parameters;
    const std::uint64_t seed;

    virtual StepData& step() const = 0;
    /// Throws if the tensor is not alive, which means that an action did not list it in its `uses`.
    virtual const Tensor& operator[](TensorId id) const = 0;
    /// Collective the first time that a shape is asked for.
    virtual ReductionTree& tree(const TreeShape& shape) = 0;

    float* data(TensorId id) const { return (*this)[id].data(); }
    Image image(TensorId id) const { return (*this)[id].image(); }
    float* values(const ParameterLayout& parameter) const {
        return parameters[parameter.index].values();
    }

    /// All of a parameter's arrays, for a kernel that stores its gradient or updates it.
    Slots slots(const ParameterLayout& parameter, TensorId gradient) const {
        const OptimizerState& state = *step().optimizer;
        return {values(parameter), data(gradient), state.array(parameter, 0),
                state.array(parameter, 1)};
    }
};

}  // namespace ganglion
