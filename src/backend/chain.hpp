#pragma once

// Which tasks can be in a chain. See Backend::run_chain().

#include "backend/task.hpp"

namespace ganglion {

template <class Kind, class... Others>
constexpr bool is_one_of = (std::is_same_v<Kind, Others> || ...);

/// Each of its values depends only on those at the same place in its operands. Such a task can
/// follow any other of a chain, or be its first.
template <class Kind>
constexpr bool is_elementwise =
    is_one_of<Kind, ApplyActivation, ActivationGradient, AddValues, ApplyDropout, ChannelMap>;

/// These formulas are element-wise too, and can follow.
inline bool is_elementwise_map(const Map& task) {
    return std::holds_alternative<MultiplyValues>(task.formula) ||
           std::holds_alternative<ScaleValues>(task.formula);
}

/// It can only be the first. A ChannelSums can only be the last.
template <class Kind>
constexpr bool leads_chain =
    is_one_of<Kind, DenseForward, DenseBackward, ConvForward, ConvInputGradient, PoolBackward>;

/// The arrays of an element-wise task that have a value for each place.
struct ElementValues {
    Out out;
    In a;
    In b;  ///< may be null
    Index count;
    bool have_one_order = true;
};

inline ElementValues values_of(const ApplyActivation& task) {
    return {task.output.data, task.input.data, {}, task.count};
}
inline ElementValues values_of(const ActivationGradient& task) {
    return {task.gradient.data, task.saved.data, {}, task.count};
}
inline ElementValues values_of(const AddValues& task) {
    return {task.sum.data, task.a.data, task.b.data, task.sum.count(),
            task.a.stride == task.sum.stride && task.b.stride == task.sum.stride};
}
inline ElementValues values_of(const ApplyDropout& task) {
    return {task.to.data, task.from.data, {}, task.to.count(), task.from.stride == task.to.stride};
}
inline ElementValues values_of(const ChannelMap& task) {
    return {task.out.data, task.x.data, task.extra.data, task.x.size()};
}

// What the first task hands on.
inline Out output_of(const DenseForward& task) { return task.output; }
inline Out output_of(const DenseBackward& task) { return task.input_gradient; }
inline Out output_of(const ConvForward& task) { return task.output.data; }
inline Out output_of(const ConvInputGradient& task) { return task.input_gradient.data; }
inline Out output_of(const PoolBackward& task) { return task.input_gradient.data; }
template <class Kind>
requires is_elementwise<Kind> Out output_of(const Kind& task) { return values_of(task).out; }

}  // namespace ganglion
