#pragma once

/// \file
/// Elementary functions that give the same bits on every machine. A C library's versions differ in
/// the last bit between machines. These use only basic IEEE double operations, so they do not, as
/// long as the compiler fuses none of them (`-ffp-contract=off`). The float versions of exp,
/// sigmoid and tanh have no branches, so that loops over them vectorise.

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace ganglion::math {
namespace detail {

// ln 2 in two parts. The first ends in 21 zero bits, so its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42fee00000p-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;

// Some functions here take a `Real`, which is double unless the caller names another type. A kernel
// names one that holds many doubles, and that has its own versions of the next three functions.
template <class Real>
using Given = std::type_identity_t<Real>;

constexpr double by_sign(double x, double if_negative, double otherwise) {
    return x < 0 ? if_negative : otherwise;
}

/// A NaN stays as it is.
constexpr double clamped(double x, double limit) {
    x = x < -limit ? -limit : x;
    return x > limit ? limit : x;
}

/// 2 to the power of the integer in a value's low bits.
constexpr double power_of_low_bits(double x) {
    return std::bit_cast<double>((std::bit_cast<std::uint64_t>(x) + 1023) << 52U);
}

constexpr double inverse_factorial(int n) {
    double factorial = 1;
    for (int i = 2; i <= n; ++i) factorial *= i;
    return 1 / factorial;
}

/// The series 1/First! + r/(First + 1)! + ..., as far as the term with Last!.
template <int First, int Last>
constexpr auto exp_series(const auto& r) {
    constexpr double coefficient = inverse_factorial(First);
    if constexpr (First == Last) {
        return coefficient;
    } else {
        return coefficient + r * exp_series<First + 1, Last>(r);
    }
}

/// e^x as power * (1 + excess), where `power` is a power of two.
template <class Real = double>
struct Exponential {
    Real power;
    Real excess;
};

/// Computes e^x with a Taylor series of the given degree. x must be NaN or within 708 of 0.
template <int Degree, class Real = double>
constexpr Exponential<Real> exponential(Given<Real> x) {
    constexpr double rounder = 0x1.8p52;  // adding it leaves the nearest integer in the low bits
    const Real shifted = x * 0x1.71547652b82fep0 + rounder;
    const Real k = shifted - rounder;
    const Real r = (x - k * ln2_high) - k * ln2_low;
    const Real series = exp_series<2, Degree>(r);
    return {power_of_low_bits(shifted), r + r * r * series};
}

/// e^x to about 32 bits, which is enough for a result that is then rounded to float.
template <class Real = double>
constexpr Exponential<Real> rough_exponential(Given<Real> x) {
    return exponential<8, Real>(clamped(x, 700));
}

template <class Real = double>
constexpr Real rough_exp(Given<Real> x) {
    const Exponential<Real> e = rough_exponential<Real>(x);
    return e.power * (1 + e.excess);
}

template <class Real = double>
constexpr Real rough_sigmoid(Given<Real> x) {
    return 1 / (1 + rough_exp<Real>(-x));
}

/// e^x - 1, which keeps its digits near 0.
constexpr double rough_exp_minus_one(double x) {
    const Exponential<> e = rough_exponential(x);
    return e.power * e.excess + (e.power - 1);
}

/// The polynomial with these coefficients, from the constant term up.
template <class... Rest>
constexpr auto polynomial(const auto& x, double first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
        return first;
    } else {
        return first + x * polynomial(x, rest...);
    }
}

/// log(1 + e^x).
constexpr double rough_softplus(double x) {
    // log(1 + e) = 2 atanh(s), and s is at most a third.
    const double e = rough_exp(x < 0 ? x : -x);
    const double s = e / (2 + e);
    return (x < 0 ? 0 : x) + 2 * s *
                                 polynomial(s * s, 1, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11,
                                            1.0 / 13, 1.0 / 15, 1.0 / 17);
}

template <class Real = double>
constexpr Real rough_normal_density(Given<Real> x) {
    return 0x1.9884533d43651p-2 * rough_exp<Real>(-x * x / 2);
}

/// The probability that a standard normal value is below x.
template <class Real = double>
constexpr Real rough_normal_below(Given<Real> x) {
    // A least-squares fit of the tail over e^(-x^2 / 2). Its relative error is under 3e-10 up to
    // |x| = 15, where the tail is far below the least float.
    const Real t = 1 / (1 + by_sign(x, -x, x) / 4);
    const Real tail = rough_exp<Real>(-x * x / 2) * t *
                      polynomial(t, 0.09973374912591984, 0.09978099767336998, 0.0930077632960389,
                                 0.08410753900021761, 0.05156376759937685, 0.07276225566263428,
                                 -0.020159851968726446, 0.033329142084227464, 0.02433978462978547,
                                 -0.07369147027498599, 0.04374588731063287, -0.008519564256289447);
    return by_sign(x, tail, 1 - tail);
}

/// What is left of a value after the nearest whole number is taken away; 0 if it is above 2^51.
constexpr double fraction(double x) {
    constexpr double rounder = 0x1.8p52;
    return x > 0x1p51 || x < -0x1p51 ? x - x : x - ((x + rounder) - rounder);
}

/// An angle in whole turns, from -1/2 to 1/2. The first two parts of 1 / (2 pi) have 29 bits, so
/// their products with a float are exact.
constexpr double turns_of(float x) {
    return fraction(fraction(x * 0x1.45f306dp-3) + fraction(x * 0x1.9391054p-32) +
                    fraction(x * 0x1.4fe13abe8fa9ap-61));
}

/// sin(2 pi t), for |t| <= 1/2.
constexpr double rough_sine_of_turns(double t) {
    t = t > 0.25 ? 0.5 - t : t;
    t = t < -0.25 ? -0.5 - t : t;
    const double angle = t * 0x1.921fb54442d18p2;
    return angle * polynomial(-angle * angle, 1, 1.0 / 6, 1.0 / 120, 1.0 / 5040, 1.0 / 362880,
                              1.0 / 39916800, 1.0 / 6227020800);
}

constexpr double rough_cosine_of_turns(double t) {
    return rough_sine_of_turns(0.25 - (t < 0 ? -t : t));
}

}  // namespace detail

/// e to the power x.
constexpr float exp(float x) { return static_cast<float>(detail::rough_exp(x)); }

/// e to the power x.
constexpr double exp(double x) {
    if (x > 709.8) return std::numeric_limits<double>::infinity();
    if (x < -746) return 0;
    // Near either end the power of two alone would not fit, so 2^64 of it is applied afterwards.
    const double shift = x > 700 ? 64 : x < -700 ? -64 : 0;
    const double scale = x > 700 ? 0x1p64 : x < -700 ? 0x1p-64 : 1;
    const auto e = detail::exponential<13>(x - shift * detail::ln2_high);
    const double excess = e.excess - shift * detail::ln2_low * (1 + e.excess);
    return e.power * (1 + excess) * scale;
}

/// The natural logarithm. It is minus infinity at 0, and NaN below 0.
constexpr double log(double x) {
    using Limits = std::numeric_limits<double>;
    if (x == 0) return -Limits::infinity();
    if (!(x > 0)) return Limits::quiet_NaN();
    if (x == Limits::infinity()) return x;
    const bool subnormal = x < Limits::min();
    const auto bits = std::bit_cast<std::uint64_t>(subnormal ? x * 0x1p64 : x);
    double k = static_cast<double>(bits >> 52U) - (subnormal ? 1087 : 1023);
    auto m = std::bit_cast<double>((bits & 0x000FFFFFFFFFFFFFU) | 0x3FF0000000000000U);
    if (m > 0x1.6a09e667f3bcdp0) {
        m /= 2;
        k += 1;
    }
    // log m = 2 atanh s = 2 s + s * tail, and 2 s = f - s f.
    const double f = m - 1;
    const double s = f / (m + 1);
    double tail = 0;
    for (int n = 23; n >= 3; n -= 2) tail = (tail + 2.0 / n) * (s * s);
    return k * detail::ln2_high + (f - (s * (f - tail) - k * detail::ln2_low));
}

/// The natural logarithm, computed in double precision and then rounded.
constexpr float log(float x) { return static_cast<float>(log(static_cast<double>(x))); }

/// The logistic function, 1 / (1 + exp(-x)).
constexpr float sigmoid(float x) { return static_cast<float>(detail::rough_sigmoid(x)); }

/// The hyperbolic tangent.
constexpr float tanh(float x) {
    const double minus_one = detail::rough_exp_minus_one(2 * static_cast<double>(x));
    const auto result = static_cast<float>(minus_one / (minus_one + 2));
    return x == 0 ? x : result;
}

/// The sine of an angle in radians. Beyond 2^50 it stays between -1 and 1, but is not accurate.
constexpr float sin(float x) {
    return static_cast<float>(detail::rough_sine_of_turns(detail::turns_of(x)));
}

/// The cosine, with the range of sin().
constexpr float cos(float x) {
    return static_cast<float>(detail::rough_cosine_of_turns(detail::turns_of(x)));
}

/// sin(x pi / 2), for |x| <= 1.
constexpr double sin_half_pi(double x) {
    const double angle = x * 0x1.921fb54442d18p0;
    double series = 1;
    for (int n = 24; n >= 2; n -= 2) series = 1 - series * (angle * angle) / (n * (n + 1));
    return angle * series;
}

/// Raises `base` to a whole exponent of 0 or more, by repeated squaring.
constexpr double power(double base, std::int64_t exponent) {
    double result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent % 2 == 1) result *= base;
        base *= base;
    }
    return result;
}

}  // namespace ganglion::math
