#pragma once

// Communication as linear maps, each with its adjoint. docs/collectives.md is the manual.

#include <memory>
#include <span>
#include <vector>

#include <ganglion/calls.hpp>

namespace ganglion {

template <class Real>
class LinearMap;
struct Route;

/// y = F x, where x and y are spread over ranks. Real is float or double. Making one, and every
/// call on it, is collective, except for send() and receive().
template <class Real>
class Collective {
public:
    /// Only these two ranks take part. Tags, of 0 or more, tell apart messages between them.
    static Collective send(const Communicator& ranks, Index count, int to, int tag = 0);
    static Collective receive(const Communicator& ranks, Index count, int from, int tag = 0);

    // `count` is the same on every rank. Sums are over the ranks, in a fixed order.
    static Collective broadcast(const Communicator& ranks, Index count, int root);
    static Collective reduce(const Communicator& ranks, Index count, int root);
    static Collective all_reduce(const Communicator& ranks, Index count);
    /// The sum over this rank and those below it.
    static Collective scan(const Communicator& ranks, Index count);

    // `count` is this rank's part of a sequence that runs through the ranks in order.
    static Collective gather(const Communicator& ranks, Index count, int root);
    static Collective scatter(const Communicator& ranks, Index count, int root);
    static Collective all_gather(const Communicator& ranks, Index count);
    static Collective reduce_scatter(const Communicator& ranks, Index count);
    /// y is the `halo` values before this rank's part, the part, and the `halo` after it, whichever
    /// ranks hold them. Beyond the ends they are zeros, unless the sequence is periodic.
    static Collective halo_exchange(const Communicator& ranks, Index count, Index halo,
                                    bool periodic = false);

    /// x is counts[r] values for each rank r in turn; y is what came from each rank in turn.
    static Collective all_to_all(const Communicator& ranks, const std::vector<Index>& counts);

    Collective(Collective&&) noexcept;
    Collective& operator=(Collective&&) noexcept;
    ~Collective();

    /// On this rank; 0 where it has no part in that side.
    Index input_size() const;
    Index output_size() const;

    void forward(std::span<const Real> x, std::span<Real> y) {
        start_forward(x, y);
        wait();
    }
    /// x_gradient += F' y_gradient. It undoes one forward call.
    void backward(std::span<const Real> y_gradient, std::span<Real> x_gradient) {
        start_backward(y_gradient, x_gradient);
        wait();
    }

    /// The same without blocking. Neither buffer may be touched until wait() returns. Broadcast,
    /// reduce, all-reduce and scan take several rounds, and do most of them before they return.
    void start_forward(std::span<const Real> x, std::span<Real> y);
    void start_backward(std::span<const Real> y_gradient, std::span<Real> x_gradient);
    void wait();

private:
    Collective(detail::Calls calls, std::unique_ptr<LinearMap<Real>> map,
               std::unique_ptr<LinearMap<Real>> adjoint);
    Collective(detail::Calls calls, const Communicator& ranks, const std::vector<Route>& routes);
    void start(LinearMap<Real>& map, std::span<const Real> from, std::span<Real> to);

    detail::Calls calls_;
    std::unique_ptr<LinearMap<Real>> map_;
    std::unique_ptr<LinearMap<Real>> adjoint_;
    LinearMap<Real>* running_ = nullptr;
    std::span<Real> destination_;
    Index forward_calls_ = 0;
};

extern template class Collective<float>;
extern template class Collective<double>;

}  // namespace ganglion
