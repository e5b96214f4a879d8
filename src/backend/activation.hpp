#pragma once

// The activations and their derivatives, shared by every back end.

#include <ganglion/math.hpp>
#include <ganglion/model.hpp>

namespace ganglion {

struct ActivationFunction {
    Activation kind;
    float slope;

    constexpr ActivationFunction(Activation its_kind, float its_slope = default_slope)
        : kind(its_kind), slope(its_slope) {}
};

/// Whether the derivative is taken from the function's input, and not from its output. Such a
/// function, and its derivative, are never fused into another task.
constexpr bool needs_input(ActivationFunction function) {
    return function.kind >= Activation::gelu_tanh || function.slope != default_slope;
}

/// Whether the backward pass needs a function's input. ReLU6 has the same derivative at its output.
constexpr bool keeps_input(ActivationFunction function) {
    return needs_input(function) && function.kind != Activation::relu6;
}

/// These functions are x times a gate, which opens smoothly from 0 to 1.
constexpr bool is_gated(Activation kind) {
    return kind == Activation::gelu_tanh || kind == Activation::gelu || kind == Activation::silu;
}

namespace tanh_gelu {

// x (1 + tanh u) / 2 = x sigmoid(2 u), with 2 u = slope (x + cubic x^3).
constexpr double slope = 0x1.9884533d43651p0;  // 2 sqrt(2 / pi)
constexpr double cubic = 0.044715;

}  // namespace tanh_gelu

template <Activation Kind, class Real = double>
constexpr Real gate_at(math::detail::Given<Real> x) {
    using namespace math::detail;
    using namespace tanh_gelu;
    if constexpr (Kind == Activation::gelu) return rough_normal_below<Real>(x);
    if constexpr (Kind == Activation::silu) return rough_sigmoid<Real>(x);
    return rough_sigmoid<Real>(slope * (x + cubic * x * x * x));
}

template <Activation Kind, class Real = double>
constexpr Real gated_derivative_at(math::detail::Given<Real> x) {
    using namespace tanh_gelu;
    const Real open = gate_at<Kind, Real>(x);
    if constexpr (Kind == Activation::gelu)
        return open + x * math::detail::rough_normal_density<Real>(x);
    if constexpr (Kind == Activation::silu) return open + x * open * (1 - open);
    return open + x * open * (1 - open) * slope * (1 + 3 * cubic * x * x);
}

template <Activation Kind>
constexpr float activated(float x, float slope = default_slope) {
    using namespace math::detail;
    constexpr auto narrow = [](double value) { return static_cast<float>(value); };
    if constexpr (Kind == Activation::relu) return x <= 0 ? 0.0F : x;
    if constexpr (Kind == Activation::leaky_relu) return x <= 0 ? slope * x : x;
    if constexpr (Kind == Activation::sigmoid) return math::sigmoid(x);
    if constexpr (Kind == Activation::tanh) return math::tanh(x);
    if constexpr (is_gated(Kind)) return narrow(x * gate_at<Kind>(x));
    if constexpr (Kind == Activation::elu) return x <= 0 ? narrow(rough_exp_minus_one(x)) : x;
    if constexpr (Kind == Activation::softplus) return narrow(rough_softplus(x));
    if constexpr (Kind == Activation::relu6) return x <= 0 ? 0.0F : x >= 6 ? 6.0F : x;
    if constexpr (Kind == Activation::hard_sigmoid) return activated<Activation::relu6>(x + 3) / 6;
    if constexpr (Kind == Activation::hard_swish)
        return x * activated<Activation::relu6>(x + 3) / 6;
    if constexpr (Kind == Activation::sin) return math::sin(x);
    return x;
}

/// The derivative of a smooth function that needs_input().
template <Activation Kind>
constexpr double derivative_at(float x) {
    using namespace math::detail;
    if constexpr (is_gated(Kind)) return gated_derivative_at<Kind>(x);
    if constexpr (Kind == Activation::elu) return x > 0 ? 1 : rough_exp(x);
    if constexpr (Kind == Activation::softplus) return rough_sigmoid(x);
    return rough_cosine_of_turns(turns_of(x));
}

template <Activation Kind>
constexpr float activated_gradient(float saved, float gradient, float slope = default_slope) {
    if constexpr (Kind == Activation::relu) return saved <= 0 ? 0.0F : gradient;
    if constexpr (Kind == Activation::leaky_relu) return saved <= 0 ? slope * gradient : gradient;
    if constexpr (Kind == Activation::sigmoid) return gradient * (saved * (1 - saved));
    if constexpr (Kind == Activation::tanh) return gradient * ((1 - saved) * (1 + saved));
    if constexpr (Kind == Activation::relu6)
        return saved <= 0 ? 0.0F : saved >= 6 ? 0.0F : gradient;
    if constexpr (Kind == Activation::hard_sigmoid)
        return (saved < 0 ? -saved : saved) >= 3 ? 0.0F : gradient / 6;
    if constexpr (Kind == Activation::hard_swish) {
        const float between = gradient * (saved / 3 + 0.5F);
        return saved <= -3 ? 0.0F : saved >= 3 ? gradient : between;
    }
    if constexpr (needs_input(Kind))
        return static_cast<float>(gradient * derivative_at<Kind>(saved));
    return gradient;
}

/// For a derivative that is fused into another kernel, and is known only at run time.
constexpr float activated_gradient(Activation kind, float saved, float gradient) {
    using enum Activation;
    if (kind == relu) return activated_gradient<relu>(saved, gradient);
    if (kind == leaky_relu) return activated_gradient<leaky_relu>(saved, gradient);
    if (kind == sigmoid) return activated_gradient<sigmoid>(saved, gradient);
    return kind == tanh ? activated_gradient<tanh>(saved, gradient) : gradient;
}

/// Calls `body` with the activation as a compile-time constant.
template <Activation Kind = Activation::identity, class Body>
inline void with_activation(Activation kind, Body body) {
    if (kind == Kind) return body(std::integral_constant<Activation, Kind>());
    if constexpr (Kind != Activation::sin)
        with_activation<static_cast<Activation>(static_cast<int>(Kind) + 1)>(kind, body);
}

inline void activate_all(ActivationFunction function, const float* input, float* output,
                         Index count) {
    with_activation(function.kind, [=](auto known) {
        for (Index i = 0; i < count; ++i)
            output[i] = activated<known.value>(input[i], function.slope);
    });
}

inline void activate_all_backward(ActivationFunction function, const float* saved, float* gradient,
                                  Index count) {
    with_activation(function.kind, [=](auto known) {
        for (Index i = 0; i < count; ++i)
            gradient[i] = activated_gradient<known.value>(saved[i], gradient[i], function.slope);
    });
}

}  // namespace ganglion
