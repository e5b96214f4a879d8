#pragma once

/// \file
/// Derives the gradient of a reduce operator, and checks a hand-written one against it. Both run on
/// one rank, with no communication. docs/collectives.md explains how to write an operator.

#include <algorithm>
#include <bit>
#include <span>
#include <sstream>

#include <ganglion/error.hpp>
#include <ganglion/members.hpp>
#include <ganglion/shape.hpp>
#include <ganglion/tracked.hpp>

namespace ganglion {

/// True for an operator that derives from Needs, and so has a hand-written adjoint.
template <class Operator>
concept HasAdjoint = requires {
    Operator::needs_inputs;
    Operator::needs_result;
};

namespace detail {

template <class Operator, class Input>
auto lift(const Operator& op, const Input& x, Index index) {
    if constexpr (requires { op.lift(x, index); }) {
        return op.lift(x, index);
    } else {
        return x;
    }
}

template <class Operator, class State>
auto finish(const Operator& op, const State& state) {
    if constexpr (requires { op.finish(state); }) {
        return op.finish(state);
    } else {
        return state;
    }
}

template <class Operator, class Input, class State, class Seed>
Input post(const Operator& op, const Input& x, const State& y, const Seed& seed, Index index) {
    if constexpr (requires { op.post(x, y, seed, index); }) {
        return op.post(x, y, seed, index);
    } else {
        return op.post(x, y, seed);
    }
}

/// Reduces term(index) over whole leaves, in the order of ReductionTree.
template <class Operator, class Term>
auto fold(const Operator& op, Range elements, Index grain, const Term& term)
    -> decltype(lift(op, term(0), 0)) {
    const auto leaves = static_cast<std::uint64_t>(divide_up(elements.size(), grain));
    if (leaves > 1) {
        const Index middle =
            elements.begin + static_cast<Index>(std::bit_floor(leaves - 1)) * grain;
        const auto left = fold(op, {elements.begin, middle}, grain, term);
        return op(left, fold(op, {middle, elements.end}, grain, term));
    }
    auto state = lift(op, term(elements.begin), elements.begin);
    for (Index i = elements.begin + 1; i < elements.end; ++i)
        state = op(state, lift(op, term(i), i));
    return state;
}

template <class Value>
using ScalarOf = typename Members<Value>::Scalar;
template <class Value>
using TrackedOf = typename Members<Value>::template With<math::Tracked<ScalarOf<Value>>>;

/// A copy of a value whose scalars are new numbers on the tape.
template <class Value>
TrackedOf<Value> track(const Value& value) {
    using Real = ScalarOf<Value>;
    auto tracked = std::bit_cast<TrackedOf<Value>>(value);
    for (const std::size_t offset : scalar_offsets<Value>())
        set_member(tracked, offset, math::Tracked<Real>(member<Real>(value, offset)));
    return tracked;
}

/// Gives a recorded result its gradient, and sweeps the tape.
template <class Value>
void sweep_from(const auto& result, const Value& gradient) {
    using Real = ScalarOf<Value>;
    for (const std::size_t offset : scalar_offsets<Value>())
        member<math::Tracked<Real>>(result, offset).gradient() += member<Real>(gradient, offset);
    math::Tracked<Real>::sweep();
}

/// The gradient of what track() returned, after a sweep.
template <class Value>
Value gradient_of(const TrackedOf<Value>& tracked) {
    Value gradient{};
    for (const std::size_t offset : scalar_offsets<Value>())
        set_member(gradient, offset,
                   member<math::Tracked<ScalarOf<Value>>>(tracked, offset).gradient());
    return gradient;
}

}  // namespace detail

/// The type that an operator combines: the result of its `lift`, or Input if it has no `lift`.
template <class Input, class Operator>
using StateOf = decltype(detail::lift(std::declval<Operator>(), std::declval<Input>(), 0));
/// The type of a reduction's result: that of the operator's `finish`, or StateOf if it has none.
template <class Input, class Operator>
using ResultOf =
    decltype(detail::finish(std::declval<Operator>(), std::declval<StateOf<Input, Operator>>()));

/// Returns the gradient with respect to each element of `x`, given the gradient of their reduction.
/// It runs the operator on math::Tracked numbers. `grain` is the number of elements in each leaf of
/// the tree, as in ReductionTree.
template <class Input, class Operator>
std::vector<Input> derive_gradient(const Operator& op, const std::vector<Input>& x,
                                   const ResultOf<Input, Operator>& y_gradient, Index grain = 1) {
    if (x.empty() || grain < 1)
        throw InputError("a reduction needs an element, and a grain of 1 or more");

    // The caller may be recording too.
    const typename math::Tracked<detail::ScalarOf<Input>>::SeparateTape separate;
    std::vector<detail::TrackedOf<Input>> tracked;
    tracked.reserve(x.size());
    for (const Input& element : x) tracked.push_back(detail::track(element));
    const auto y = detail::fold(op, {0, std::ssize(x)}, grain, [&](Index i) { return tracked[i]; });
    detail::sweep_from(detail::finish(op, y), y_gradient);

    std::vector<Input> gradient;
    gradient.reserve(x.size());
    for (const auto& element : tracked) gradient.push_back(detail::gradient_of<Input>(element));
    return gradient;
}

/// Tests an operator's hand-written `pre` and `post` against derive_gradient(). `post` gets only
/// the arguments that the operator's Needs declares, and zeros for the others. Throws an InputError
/// that names the first scalar whose error exceeds `tolerance` times (1 + its magnitude).
template <class Input, HasAdjoint Operator>
void check_adjoint(const Operator& op, const std::vector<Input>& x,
                   const ResultOf<Input, Operator>& y_gradient, double tolerance = 1e-5) {
    using Real = typename detail::Members<Input>::Scalar;
    using State = StateOf<Input, Operator>;
    const std::vector<Input> derived = derive_gradient(op, x, y_gradient);
    const State y = detail::fold(op, {0, std::ssize(x)}, 1, [&](Index i) { return x[i]; });
    for (Index i = 0; i < std::ssize(x); ++i) {
        const Input written =
            detail::post(op, Operator::needs_inputs ? x[i] : Input{},
                         Operator::needs_result ? y : State{}, op.pre(y, y_gradient), i);
        for (const std::size_t offset : detail::scalar_offsets<Input>()) {
            const double got = detail::member<Real>(written, offset);
            const double expected = detail::member<Real>(derived[i], offset);
            if (std::abs(got - expected) <= tolerance * (1 + std::abs(expected))) continue;
            std::ostringstream message;
            message << "pre and post give " << got << " for element " << i
                    << " (the member at byte " << offset << "), but the derived adjoint is "
                    << expected;
            throw InputError(message.str());
        }
    }
}

}  // namespace ganglion
