#pragma once

/// \file
/// The built-in operators for Reduction. Their elements are floats or doubles.
///
/// | Member | What it does |
/// |---|---|
/// | `lift(x, index)` | turns an element into a state |
/// | `operator()(a, b)` | combines two neighbouring states |
/// | `finish(y)` | turns the last state into the result |
/// | `pre(y, gradient)` | starts the backward pass on the root, by making a seed to broadcast |
/// | `post(x, y, seed)` | computes one element's gradient from the seed |

#include <ganglion/shape.hpp>
#include <ganglion/tracked.hpp>

namespace ganglion {

/// The base of an operator that has a hand-written adjoint. `Inputs` says whether its `post` reads
/// the element `x`, and `Result` whether it reads the last state `y`. What it does not read is
/// neither stored nor sent.
template <bool Inputs, bool Result>
struct Needs {
    static constexpr bool needs_inputs = Inputs;
    static constexpr bool needs_result = Result;
};

/// The sum of the elements.
struct Sum : Needs<false, false> {
    template <class Real>
    constexpr Real operator()(Real a, Real b) const {
        return a + b;
    }
    constexpr auto finish(auto sum) const { return sum + 0; }
    constexpr auto pre(auto /*y*/, auto gradient) const { return gradient; }
    constexpr auto post(auto /*x*/, auto /*y*/, auto seed) const { return seed; }
};

/// The product of the elements. Zeros are counted separately, so that the gradient is exact and
/// never divides by zero.
struct Product : Needs<true, false> {
    template <class Real>
    struct State {
        Real nonzero;  ///< the product of the elements that are not 0
        Real zero;     ///< the product of the elements that are 0, which keeps their sign
        Index zeros;
    };
    template <class Real>
    struct Seed {
        Real scaled;
        Index zeros;
    };

    template <class Real>
    constexpr State<Real> lift(Real x, Index /*index*/) const {
        return x == 0 ? State<Real>{1, x, 1} : State<Real>{x, 1, 0};
    }
    template <class Real>
    constexpr State<Real> operator()(const State<Real>& a, const State<Real>& b) const {
        return {a.nonzero * b.nonzero, a.zero * b.zero, a.zeros + b.zeros};
    }
    constexpr auto finish(const auto& y) const { return y.nonzero * y.zero; }
    template <class Real>
    constexpr Seed<Real> pre(const State<Real>& y, Real gradient) const {
        return {gradient * y.nonzero, y.zeros};
    }
    template <class Real>
    constexpr Real post(Real x, const State<Real>& /*y*/, const Seed<Real>& seed) const {
        if (seed.zeros == 0) return seed.scaled / x;
        return seed.zeros == 1 && x == 0 ? seed.scaled : 0;
    }
};

/// A value and the global index of the element that it came from.
template <class Real>
struct Located {
    Real value;
    Index index;
};

/// Finds the largest or the smallest element and its index. In a tie, the lowest index wins and
/// gets the whole gradient. A NaN wins over every number.
template <bool Largest>
struct ArgExtreme : Needs<false, false> {
    template <class Real>
    constexpr Located<Real> lift(Real x, Index index) const {
        return {x, index};
    }
    template <class Real>
    constexpr Located<Real> operator()(const Located<Real>& a, const Located<Real>& b) const {
        const bool holds = Largest ? a.value >= b.value : a.value <= b.value;
        return holds || a.value != a.value ? a : b;
    }
    template <class Real>
    constexpr Located<Real> pre(const Located<Real>& y, const Located<Real>& gradient) const {
        return {gradient.value, y.index};
    }
    template <class Real>
    constexpr Real post(Real /*x*/, const Located<Real>& /*y*/, const Located<Real>& seed,
                        Index index) const {
        return index == seed.index ? seed.value : 0;
    }
};

/// Finds the largest or the smallest element as ArgExtreme does, and gives only its value.
template <bool Largest>
struct Extreme : ArgExtreme<Largest> {
    constexpr auto finish(const auto& y) const { return y.value; }
    template <class Real>
    constexpr Located<Real> pre(const Located<Real>& y, Real gradient) const {
        return {gradient, y.index};
    }
};

using ArgMax = ArgExtreme<true>;   ///< The largest element and its index.
using ArgMin = ArgExtreme<false>;  ///< The smallest element and its index.
using Max = Extreme<true>;         ///< The largest element.
using Min = Extreme<false>;        ///< The smallest element.

/// The logarithm of the sum of the elements' exponentials, computed without overflow.
struct LogSumExp : Needs<true, false> {
    /// Stands for the sum scale * e^shift, where `shift` is the largest element so far.
    template <class Real>
    struct State {
        Real shift;
        Real scale;
    };

    template <class Real>
    constexpr State<Real> lift(Real x, Index /*index*/) const {
        return {x, 1};
    }
    template <class Real>
    constexpr State<Real> operator()(const State<Real>& a, const State<Real>& b) const {
        return joined(a, b, math::exp(gap(a.shift, b.shift)));
    }
    /// The lower shift minus the higher. This and joined() use selects in place of branches, so
    /// that loops over them vectorise.
    template <class Real>
    static constexpr Real gap(Real a, Real b) {
        const Real high = b > a ? b : a;
        const Real low = b > a ? a : b;
        const Real found = low - high;
        return ((found != found) & (low == high)) ? Real(0) : found;  // equal infinities
    }
    /// Joins two states, given e to the power of their gap().
    template <class Real>
    static constexpr State<Real> joined(const State<Real>& a, const State<Real>& b, Real ratio) {
        const bool rises = b.shift > a.shift;
        return {rises ? b.shift : a.shift,
                (rises ? b.scale : a.scale) + (rises ? a.scale : b.scale) * ratio};
    }
    constexpr auto finish(const auto& y) const { return y.shift + math::log(y.scale); }
    template <class Real>
    constexpr State<Real> pre(const State<Real>& y, Real gradient) const {
        return {y.shift, gradient / y.scale};
    }
    template <class Real>
    constexpr Real post(Real x, const State<Real>& /*y*/, const State<Real>& seed) const {
        return seed.scale * math::exp(x - seed.shift);
    }
};

/// The square root of the sum of the elements' squares. Its gradient at 0 is taken as 0.
struct L2Norm : Needs<true, false> {
    constexpr auto lift(auto x, Index /*index*/) const { return x * x; }
    template <class Real>
    constexpr Real operator()(Real a, Real b) const {
        return a + b;
    }
    constexpr auto finish(auto squares) const { return math::sqrt(squares); }
    template <class Real>
    constexpr Real pre(Real squares, Real gradient) const {
        return squares == 0 ? 0 : gradient / math::sqrt(squares);
    }
    constexpr auto post(auto x, auto /*y*/, auto seed) const { return x * seed; }
};

/// The result of MeanVariance. The variance divides by n, not by n - 1.
template <class Real>
struct Moments {
    Real mean;
    Real variance;
};

/// The mean and the variance of the elements. It uses the pairwise update of Chan, Golub and
/// LeVeque, which stays accurate when the mean is large.
struct MeanVariance : Needs<true, false> {
    template <class Real>
    struct State {
        Real mean;
        Real squares;
        Index count;
    };
    template <class Real>
    struct Seed {
        Real mean;
        Real constant;
        Real slope;
    };

    template <class Real>
    constexpr State<Real> lift(Real x, Index /*index*/) const {
        return {x, 0, 1};
    }
    template <class Real>
    constexpr State<Real> operator()(const State<Real>& a, const State<Real>& b) const {
        const Real gap = b.mean - a.mean;
        const Real move = gap * (Real(b.count) / Real(a.count + b.count));
        return {a.mean + move, a.squares + b.squares + gap * move * Real(a.count),
                a.count + b.count};
    }
    template <class Real>
    constexpr Moments<Real> finish(const State<Real>& y) const {
        return {y.mean, y.squares / Real(y.count)};
    }
    template <class Real>
    constexpr Seed<Real> pre(const State<Real>& y, const Moments<Real>& gradient) const {
        return {y.mean, gradient.mean / Real(y.count), 2 * gradient.variance / Real(y.count)};
    }
    template <class Real>
    constexpr Real post(Real x, const State<Real>& /*y*/, const Seed<Real>& seed) const {
        return seed.constant + seed.slope * (x - seed.mean);
    }
};

/// The result of L1Max.
template <class Real>
struct Residual {
    Real l1;
    Located<Real> largest;
};

/// The sum and the largest of the elements' magnitudes.
struct L1Max : Needs<true, false> {
    template <class Real>
    constexpr Residual<Real> lift(Real x, Index index) const {
        return {math::abs(x), {math::abs(x), index}};
    }
    template <class Real>
    constexpr Residual<Real> operator()(const Residual<Real>& a, const Residual<Real>& b) const {
        return {a.l1 + b.l1, ArgMax()(a.largest, b.largest)};
    }
    template <class Real>
    constexpr Residual<Real> pre(const Residual<Real>& y, const Residual<Real>& gradient) const {
        return {gradient.l1, {gradient.largest.value, y.largest.index}};
    }
    template <class Real>
    constexpr Real post(Real x, const Residual<Real>& /*y*/, const Residual<Real>& seed,
                        Index index) const {
        return math::sign(x) *
               (index == seed.largest.index ? seed.l1 + seed.largest.value : seed.l1);
    }
};

}  // namespace ganglion
