#pragma once

// A scalar that records what is computed with it, for differentiation in reverse.

#include <array>
#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>
#include <type_traits>
#include <vector>

#include <ganglion/math.hpp>

namespace ganglion::math {

/// Only a position on this thread's tape, and so as large as a Real. A struct has the same layout
/// with either.
template <std::floating_point Real>
class Tracked {
public:
    Tracked() = default;
    template <class Number>
    requires std::is_arithmetic_v<Number> Tracked(Number constant)
        : Tracked(record(static_cast<Real>(constant), {}, 0)) {}

    /// A new result with its partial derivatives. Functions of your own can be built on this.
    static Tracked record(Real value, Tracked a, Real by_a, Tracked b = {}, Real by_b = 0) {
        Tracked result;
        result.position_ = static_cast<Position>(tape().size());
        tape().push_back({value, 0, {a.position_, b.position_}, {by_a, by_b}});
        return result;
    }

    Real value() const { return tape()[position_].value; }
    Real& gradient() const { return tape()[position_].gradient; }

    /// Ends the life of every Tracked on this thread.
    static void restart() { tape().resize(1); }

    /// Passes each result's gradient on to what it was computed from.
    static void sweep() {
        std::vector<Step>& steps = tape();
        for (std::size_t position = steps.size(); position-- > 1;) {
            const Step& step = steps[position];
            // An unused result passes nothing on, not even 0 times infinity.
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

// With exp and log from math.hpp, these take a float, a double or a Tracked.

template <std::floating_point Real>
Real sqrt(Real x) {
    return std::sqrt(x);
}

template <std::floating_point Real>
constexpr Real abs(Real x) {
    return std::abs(x);
}

/// -1, 0 or 1: the derivative of abs.
template <std::floating_point Real>
constexpr Real sign(Real x) {
    return static_cast<Real>(int{x > 0} - int{x < 0});
}

template <class Real>
Tracked<Real> exp(Tracked<Real> x) {
    const Real value = exp(x.value());
    return Tracked<Real>::record(value, x, value);
}

template <class Real>
Tracked<Real> log(Tracked<Real> x) {
    return Tracked<Real>::record(log(x.value()), x, 1 / x.value());
}

/// At 0 its derivative counts as 0, which gives a norm its usual subgradient.
template <class Real>
Tracked<Real> sqrt(Tracked<Real> x) {
    const Real root = sqrt(x.value());
    return Tracked<Real>::record(root, x, root == 0 ? 0 : 1 / (2 * root));
}

template <class Real>
Tracked<Real> abs(Tracked<Real> x) {
    return Tracked<Real>::record(abs(x.value()), x, sign(x.value()));
}

}  // namespace ganglion::math
