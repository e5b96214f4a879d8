#pragma once

/// \file
/// Internal: the ways in which a Reduction is computed. An object of one of these classes does one
/// forward call, and keeps what the matching backward call needs.

#include <ganglion/adjoint.hpp>
#include <ganglion/reduction_tree.hpp>

namespace ganglion::detail {

/// What a Reduction gives to each call of its form.
template <class Operator>
struct ReductionCall {
    ReductionTree& tree;
    const Operator& op;
    int root;
    Index width;
};

/// The optimised form: a tree reduction whose backward pass broadcasts the seed of a hand-written
/// adjoint.
template <class Input, class Operator>
class OptimisedForm {
    using State = StateOf<Input, Operator>;
    using Result = ResultOf<Input, Operator>;
    using Call = ReductionCall<Operator>;

public:
    void forward(const Call& call, std::span<const Input> x, std::span<Result> y, bool saves) {
        const auto term = [&, first = call.tree.elements().begin](Index i, Index column) {
            return lift(call.op, x[(i - first) * call.width + column], i);
        };
        const auto states =
            call.tree.template reduce<State>(call.width, term, std::cref(call.op), call.root)
                .first(y.size());
        for (std::size_t column = 0; column < y.size(); ++column)
            y[column] = finish(call.op, states[column]);
        states_.assign(states.begin(), states.end());
        if (saves && Operator::needs_inputs) inputs_.assign(x.begin(), x.end());
    }

    void backward(const Call& call, std::span<const Result> y_gradient,
                  std::span<Input> x_gradient) {
        // A single broadcast carries the seeds, and also the result if the operator needs it.
        using Seed = decltype(call.op.pre(State{}, Result{}));
        struct Short {
            Seed seed;
        };
        struct Long {
            Seed seed;
            State result;
        };
        using Message = std::conditional_t<Operator::needs_result, Long, Short>;
        message_.resize(call.width * sizeof(Message));
        auto* messages = reinterpret_cast<Message*>(message_.data());
        for (std::size_t column = 0; column < y_gradient.size(); ++column) {
            messages[column].seed = call.op.pre(states_[column], y_gradient[column]);
            if constexpr (Operator::needs_result) messages[column].result = states_[column];
        }
        if (call.root != all_ranks) call.tree.broadcast(message_, call.root);
        const Range own = call.tree.elements();
        for (Index i = own.begin; i < own.end; ++i) {
            const Index first = (i - own.begin) * call.width;
            add_each(x_gradient.data() + first, call.width, [&](Index column) {
                State y{};
                if constexpr (Operator::needs_result) y = messages[column].result;
                return post(call.op, Operator::needs_inputs ? inputs_[first + column] : Input{}, y,
                            messages[column].seed, i);
            });
        }
    }

private:
    std::vector<Input> inputs_;  ///< this rank's elements, if the operator needs them
    std::vector<State> states_;  ///< on the root
    std::vector<std::byte> message_;
};

/// True if an operator's state, and so its gradient, can go in a message.
template <class Input, class Operator, class State = StateOf<Input, Operator>>
concept HasPlainState =
    std::is_trivially_copyable_v<State> &&
    (std::is_floating_point_v<State> || std::is_aggregate_v<State>)&&std::same_as<
        StateOf<TrackedOf<Input>, Operator>,
        TrackedOf<State>>&& std::is_default_constructible_v<State> &&
    alignof(State) <= alignof(std::max_align_t);

/// The derived form: a tree reduction whose backward pass sends gradients down the same tree. Each
/// leaf and each join is differentiated on its own, so the bits do not depend on which of them are
/// on the same rank.
template <class Input, class Operator>
class DerivedForm {
    using State = StateOf<Input, Operator>;
    using Result = ResultOf<Input, Operator>;
    using Call = ReductionCall<Operator>;
    using Tracked = math::Tracked<ScalarOf<Input>>;

public:
    void forward(const Call& call, std::span<const Input> x, std::span<Result> y, bool saves) {
        const Index first = call.tree.elements().begin;
        const auto fold_leaf = [&](Range leaf, std::span<State> states) {
            for (Index column = 0; column < call.width; ++column) {
                states[column] = fold(call.op, leaf, leaf.size(), [&](Index i) {
                    return x[(i - first) * call.width + column];
                });
            }
        };
        const auto join = [&](std::span<State> left, std::span<const State> right) {
            if (saves) operands_.insert(operands_.end(), left.begin(), left.end());
            if (saves) operands_.insert(operands_.end(), right.begin(), right.end());
            for (Index column = 0; column < call.width; ++column)
                left[column] = call.op(left[column], right[column]);
        };
        operands_.clear();
        const auto states =
            call.tree.template reduce_leaves<State>(call.width, fold_leaf, join, call.root)
                .first(y.size());
        for (std::size_t column = 0; column < y.size(); ++column)
            y[column] = finish(call.op, states[column]);
        states_.assign(states.begin(), states.end());
        if (saves) inputs_.assign(x.begin(), x.end());
    }

    void backward(const Call& call, std::span<const Result> y_gradient,
                  std::span<Input> x_gradient) {
        const typename Tracked::SeparateTape separate;  // the caller may be recording too
        for (std::size_t column = 0; column < y_gradient.size(); ++column) {
            Tracked::restart();
            const auto state = track(states_[column]);
            sweep_from(finish(call.op, state), y_gradient[column]);
            states_[column] = gradient_of<State>(state);
        }
        call.tree.template reverse<State>(
            call.width, states_,
            [&](Range leaf, std::span<const State> seeds) {
                unfold(call, leaf, seeds, x_gradient);
            },
            [&](std::span<State> left, std::span<State> right) { unjoin(call.op, left, right); },
            call.root);
    }

private:
    void unjoin(const Operator& op, std::span<State> left, std::span<State> right) {
        const auto first = operands_.end() - 2 * std::ssize(left);
        for (Index column = 0; column < std::ssize(left); ++column) {
            Tracked::restart();
            const auto a = track(first[column]);
            const auto b = track(first[std::ssize(left) + column]);
            sweep_from(op(a, b), left[column]);
            left[column] = gradient_of<State>(a);
            right[column] = gradient_of<State>(b);
        }
        operands_.erase(first, operands_.end());
    }

    void unfold(const Call& call, Range leaf, std::span<const State> seeds,
                std::span<Input> x_gradient) {
        const Index first = (leaf.begin - call.tree.elements().begin) * call.width;
        for (Index column = 0; column < call.width; ++column) {
            const auto place = [&](Index i) { return first + i * call.width + column; };
            Tracked::restart();
            tracked_.clear();
            for (Index i = 0; i < leaf.size(); ++i) tracked_.push_back(track(inputs_[place(i)]));
            sweep_from(
                fold(call.op, leaf, leaf.size(), [&](Index i) { return tracked_[i - leaf.begin]; }),
                seeds[column]);
            for (Index i = 0; i < leaf.size(); ++i)
                add_each(&x_gradient[place(i)], 1,
                         [&](Index) { return gradient_of<Input>(tracked_[i]); });
        }
    }

    std::vector<Input> inputs_;    ///< this rank's
    std::vector<State> operands_;  ///< the operands of every join that this rank made, in order
    std::vector<State> states_;    ///< on the root
    std::vector<TrackedOf<Input>> tracked_;
};

/// Derives the adjoint of an operator whose state cannot be sent, such as one that holds a
/// std::vector. The elements are gathered instead.
template <class Input, class Operator>
class GatheredForm {
    using Result = ResultOf<Input, Operator>;
    using Call = ReductionCall<Operator>;

public:
    void forward(const Call& call, std::span<const Input> x, std::span<Result> y, bool /*saves*/) {
        ReductionTree& tree = call.tree;
        inputs_.resize(tree.size() * y.size());
        tree.gather(std::as_bytes(x), std::as_writable_bytes(std::span(inputs_)), call.root);
        for (Index column = 0; column < std::ssize(y); ++column) {
            const auto term = [&](Index i) { return inputs_[i * call.width + column]; };
            y[column] = finish(call.op, fold(call.op, {0, tree.size()}, tree.grain(), term));
        }
    }

    void backward(const Call& call, std::span<const Result> y_gradient,
                  std::span<Input> x_gradient) {
        ReductionTree& tree = call.tree;
        for (Index c = 0; c < std::ssize(y_gradient); ++c) {
            std::vector<Input> column;
            for (Index i = 0; i < tree.size(); ++i) column.push_back(inputs_[i * call.width + c]);
            column = derive_gradient(call.op, column, y_gradient[c], tree.grain());
            for (Index i = 0; i < tree.size(); ++i) inputs_[i * call.width + c] = column[i];
        }
        std::vector<Input> own(x_gradient.size());
        tree.scatter(std::as_bytes(std::span(inputs_)), std::as_writable_bytes(std::span(own)),
                     call.root);
        add_each(x_gradient.data(), std::ssize(own), [&](Index i) { return own[i]; });
    }

private:
    std::vector<Input> inputs_;  ///< the elements of all ranks, on the root
};

}  // namespace ganglion::detail
