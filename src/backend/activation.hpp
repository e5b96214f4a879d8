#pragma once

// The activations and their derivatives, shared by every back end.

#include <ganglion/math.hpp>
#include <ganglion/model.hpp>

namespace ganglion {

/// Whether the derivative is taken from the activation's input, and not from its output.
constexpr bool needs_input(Activation kind) { return kind == Activation::gelu_tanh; }

namespace gelu {

// x (1 + tanh u) / 2 = x sigmoid(2 u), with 2 u = slope (x + cubic x^3).
constexpr double slope = 0x1.9884533d43651p0;  // 2 sqrt(2 / pi)
constexpr double cubic = 0.044715;

constexpr double gate(double x) {
    return math::detail::rough_sigmoid(slope * (x + cubic * x * x * x));
}

constexpr double derivative(double x) {
    const double open = gate(x);
    return open + x * open * (1 - open) * slope * (1 + 3 * cubic * x * x);
}

}  // namespace gelu

constexpr float leak = 0.01F;

template <Activation Kind>
constexpr float activated(float x) {
    if constexpr (Kind == Activation::relu) return x <= 0 ? 0.0F : x;
    if constexpr (Kind == Activation::leaky_relu) return x <= 0 ? leak * x : x;
    if constexpr (Kind == Activation::sigmoid) return math::sigmoid(x);
    if constexpr (Kind == Activation::tanh) return math::tanh(x);
    if constexpr (Kind == Activation::gelu_tanh) return static_cast<float>(x * gelu::gate(x));
    return x;
}

template <Activation Kind>
constexpr float activated_gradient(float saved, float gradient) {
    if constexpr (Kind == Activation::relu) return saved <= 0 ? 0.0F : gradient;
    if constexpr (Kind == Activation::leaky_relu) return saved <= 0 ? leak * gradient : gradient;
    if constexpr (Kind == Activation::sigmoid) return gradient * (saved * (1 - saved));
    if constexpr (Kind == Activation::tanh) return gradient * ((1 - saved) * (1 + saved));
    if constexpr (Kind == Activation::gelu_tanh)
        return static_cast<float>(gradient * gelu::derivative(saved));
    return gradient;
}

/// These overloads take an activation that is known only at run time.
constexpr float activated(Activation kind, float x) {
    using enum Activation;
    if (kind == relu) return activated<relu>(x);
    if (kind == leaky_relu) return activated<leaky_relu>(x);
    if (kind == sigmoid) return activated<sigmoid>(x);
    if (kind == tanh) return activated<tanh>(x);
    return kind == gelu_tanh ? activated<gelu_tanh>(x) : x;
}

constexpr float activated_gradient(Activation kind, float saved, float gradient) {
    using enum Activation;
    if (kind == relu) return activated_gradient<relu>(saved, gradient);
    if (kind == leaky_relu) return activated_gradient<leaky_relu>(saved, gradient);
    if (kind == sigmoid) return activated_gradient<sigmoid>(saved, gradient);
    if (kind == tanh) return activated_gradient<tanh>(saved, gradient);
    return kind == gelu_tanh ? activated_gradient<gelu_tanh>(saved, gradient) : gradient;
}

/// Calls `body` with the activation as a compile-time constant.
template <class Body>
inline void with_activation(Activation kind, Body body) {
    using enum Activation;
    switch (kind) {
        case identity: return body(std::integral_constant<Activation, identity>());
        case relu: return body(std::integral_constant<Activation, relu>());
        case leaky_relu: return body(std::integral_constant<Activation, leaky_relu>());
        case sigmoid: return body(std::integral_constant<Activation, sigmoid>());
        case tanh: return body(std::integral_constant<Activation, tanh>());
        case gelu_tanh: return body(std::integral_constant<Activation, gelu_tanh>());
    }
}

inline void activate_all(Activation kind, const float* input, float* output, Index count) {
    with_activation(kind, [=](auto known) {
        for (Index i = 0; i < count; ++i) output[i] = activated<known.value>(input[i]);
    });
}

inline void activate_all_backward(Activation kind, const float* saved, float* gradient,
                                  Index count) {
    with_activation(kind, [=](auto known) {
        for (Index i = 0; i < count; ++i)
            gradient[i] = activated_gradient<known.value>(saved[i], gradient[i]);
    });
}

}  // namespace ganglion
