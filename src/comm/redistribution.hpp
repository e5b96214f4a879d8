#pragma once

#include "comm/array_sums.hpp"
#include "comm/exchange.hpp"

namespace ganglion {

/// Joins the layout that one layer writes to the one that the next reads. Forward it only copies:
/// an all-gather, a ghost exchange and a flattening are all cases. Backward is its adjoint, which
/// adds the gradients of a value's copies.
class Redistribution {
public:
    Redistribution(const Communicator& ranks, Backend& backend, const Layout& written,
                   const Layout& read, const Terms& gradient)
        : Redistribution(ranks, backend, written, read, gradient, route_of(read, gradient)) {}

    /// The result is valid until the next call, and may be `written` itself.
    const Tensor& forward(const Tensor& written);

    /// Where the reader leaves its terms of the gradient. One may be `gradient` itself.
    std::span<Tensor* const> gradient_terms(Tensor& gradient);
    void backward(Tensor& gradient) {
        start_backward(gradient);
        finish_backward(gradient);
    }
    void start_backward(Tensor& gradient);
    void finish_backward(Tensor& gradient);

private:
    Redistribution(const Communicator& ranks, Backend& backend, const Layout& written,
                   const Layout& read, const Terms& gradient, const InputRoute& route);

    bool vanishes(const Exchange& exchange) const { return !halving_ && exchange.vanishes(); }

    Butterfly butterfly_;
    std::unique_ptr<Halving> halving_;  ///< if this rank is in the butterfly
    Exchange forward_;
    Exchange backward_;
    Tensor read_;
    std::vector<Tensor> terms_;
    std::vector<Tensor*> term_pointers_;
};

}  // namespace ganglion
