#pragma once

/// \file
/// A scalar type for reverse-mode automatic differentiation.

#include <array>
#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <vector>

#include <ganglion/math.hpp>

namespace ganglion::math {

/// A number that records every operation on it, so that gradients can be computed afterwards.
///
/// The operations go on a tape, of which each thread has one for each type Real. To differentiate,
/// compute a result, set its gradient() to 1, call sweep(), and read the gradient() of each input.
///
/// A Tracked holds only its position on the tape, and has the size of a Real. So a struct template
/// has the same member offsets whether it is made of Real or of Tracked.
template <std::floating_point Real>
class Tracked {
    struct Step;

public:
    Tracked() = default;
    template <class Number>
    requires std::is_arithmetic_v<Number> Tracked(Number constant)
        : Tracked(record(static_cast<Real>(constant), {}, 0)) {}

    /// Records a result that was computed from `a` and `b`. `by_a` and `by_b` are its partial
    /// derivatives with respect to them. Use this to write differentiable functions of your own.
    static Tracked record(Real value, Tracked a, Real by_a, Tracked b = {}, Real by_b = 0) {
        Tracked result;
        result.position_ = static_cast<Position>(tape().size());
        tape().push_back({value, 0, {a.position_, b.position_}, {by_a, by_b}});
        return result;
    }

    /// The number itself.
    Real value() const { return tape()[position_].value; }
    /// The gradient with respect to this number. Set it on a result, or read it after sweep().
    Real& gradient() const { return tape()[position_].gradient; }

    /// Clears this thread's tape. Every Tracked that was recorded on it becomes invalid.
    static void restart() { tape().resize(1); }

    /// Makes this thread record on a new tape. The destructor restores the earlier tape.
    class SeparateTape {
    public:
        SeparateTape() { std::swap(tape(), outer_); }
        SeparateTape(const SeparateTape&) = delete;
        SeparateTape& operator=(const SeparateTape&) = delete;
        ~SeparateTape() { std::swap(tape(), outer_); }

    private:
        std::vector<Step> outer_ = std::vector<Step>(1);
    };

    /// Runs the backward pass: adds each result's gradient to those of its operands, latest first.
    static void sweep() {
        std::vector<Step>& steps = tape();
        for (std::size_t position = steps.size(); position-- > 1;) {
            const Step& step = steps[position];
            // Skip unused results, whose 0 times an infinite derivative would give NaN.
            if (step.gradient == 0) continue;
            for (const std::size_t i : {0, 1})
                steps[step.operands[i]].gradient += step.gradient * step.partials[i];
        }
    }

    friend Tracked operator+(Tracked a, Tracked b) {
        return record(a.value() + b.value(), a, 1, b, 1);
    }
    friend Tracked operator-(Tracked a, Tracked b) {
        return record(a.value() - b.value(), a, 1, b, -1);
    }
    friend Tracked operator*(Tracked a, Tracked b) {
        return record(a.value() * b.value(), a, b.value(), b, a.value());
    }
    friend Tracked operator/(Tracked a, Tracked b) {
        const Real quotient = a.value() / b.value();
        return record(quotient, a, 1 / b.value(), b, -quotient / b.value());
    }
    Tracked operator-() const { return record(-value(), *this, -1); }
    Tracked& operator+=(Tracked other) { return *this = *this + other; }
    Tracked& operator-=(Tracked other) { return *this = *this - other; }
    Tracked& operator*=(Tracked other) { return *this = *this * other; }
    Tracked& operator/=(Tracked other) { return *this = *this / other; }
    friend bool operator==(Tracked a, Tracked b) { return a.value() == b.value(); }
    friend std::partial_ordering operator<=>(Tracked a, Tracked b) {
        return a.value() <=> b.value();
    }

private:
    using Position = std::conditional_t<sizeof(Real) == 4, std::uint32_t, std::uint64_t>;

    struct Step {
        Real value;
        Real gradient;
        std::array<Position, 2> operands;
        std::array<Real, 2> partials;
    };

    /// Position 0 is the constant 0.
    static std::vector<Step>& tape() {
        thread_local std::vector<Step> steps(1);
        return steps;
    }

    Position position_ = 0;
};

// sqrt, abs, exp and log each take a float, a double or a Tracked, so one template serves all.

/// The square root.
template <std::floating_point Real>
Real sqrt(Real x) {
    return std::sqrt(x);
}

/// The absolute value.
template <std::floating_point Real>
constexpr Real abs(Real x) {
    return std::abs(x);
}

/// The sign of x as -1, 0 or 1. It is the derivative of abs.
template <std::floating_point Real>
constexpr Real sign(Real x) {
    return static_cast<Real>(int{x > 0} - int{x < 0});
}

/// e to the power x, recorded on the tape.
template <class Real>
Tracked<Real> exp(Tracked<Real> x) {
    const Real value = exp(x.value());
    return Tracked<Real>::record(value, x, value);
}

/// The natural logarithm, recorded on the tape.
template <class Real>
Tracked<Real> log(Tracked<Real> x) {
    return Tracked<Real>::record(log(x.value()), x, 1 / x.value());
}

/// The square root, recorded on the tape. Its derivative at 0 is taken as 0, which gives a norm its
/// usual subgradient.
template <class Real>
Tracked<Real> sqrt(Tracked<Real> x) {
    const Real root = sqrt(x.value());
    return Tracked<Real>::record(root, x, root == 0 ? 0 : 1 / (2 * root));
}

/// The absolute value, recorded on the tape. Its derivative at 0 is taken as 0.
template <class Real>
Tracked<Real> abs(Tracked<Real> x) {
    return Tracked<Real>::record(abs(x.value()), x, sign(x.value()));
}

}  // namespace ganglion::math
