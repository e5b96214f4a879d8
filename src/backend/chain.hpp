#pragma once

// Which tasks can be in a chain. See Backend::run_chain().

#include "backend/task.hpp"

namespace ganglion {

template <class Kind, class... Others>
constexpr bool is_one_of = (std::is_same_v<Kind, Others> || ...);

/// Each of its values depends only on those at the same place in its operands. Such a task can
/// follow any other of a chain, or be its first.
template <class Kind>
constexpr bool is_elementwise = is_one_of<Kind, ApplyActivation, ActivationGradient, AddValues>;

/// These formulas are element-wise too, and can follow.
inline bool is_elementwise_map(const Map& task) {
    return std::holds_alternative<MultiplyValues>(task.formula) ||
           std::holds_alternative<ScaleValues>(task.formula);
}

/// It can only be the first. A ChannelSums can only be the last.
template <class Kind>
constexpr bool leads_chain = is_one_of<Kind, DenseForward, DenseBackward, ConvForward,
                                       ConvInputGradient, ChannelMap, PoolBackward>;

// What the first task hands on.
inline Out output_of(const DenseForward& task) { return task.output; }
inline Out output_of(const DenseBackward& task) { return task.input_gradient; }
inline Out output_of(const ConvForward& task) { return task.output.data; }
inline Out output_of(const ConvInputGradient& task) { return task.input_gradient.data; }
inline Out output_of(const ChannelMap& task) { return task.out.data; }
inline Out output_of(const PoolBackward& task) { return task.input_gradient.data; }
inline Out output_of(const ApplyActivation& task) { return task.output.data; }
inline Out output_of(const ActivationGradient& task) { return task.gradient.data; }
inline Out output_of(const AddValues& task) { return task.sum.data; }

inline Index count_of(const ApplyActivation& task) { return task.count; }
inline Index count_of(const ActivationGradient& task) { return task.count; }
inline Index count_of(const AddValues& task) { return task.sum.count(); }

}  // namespace ganglion
