#pragma once

/// \file
/// MPI operations that can be differentiated. docs/collectives.md is the manual.

#include <memory>
#include <span>
#include <vector>

#include <ganglion/calls.hpp>

namespace ganglion {

template <class Real>
class LinearMap;
struct Route;

/// A communication pattern as a linear map y = F x, where x and y are spread over the ranks.
///
/// Make one with a static function, and then call forward() and backward() as often as needed. Real
/// is float or double. Every rank must take part in making it and in each call, except with send()
/// and receive(). Sums over the ranks are taken in a fixed order.
template <class Real>
class Collective {
public:
    /// Sends `count` values to the rank `to`, which must make the matching receive(). No other rank
    /// takes part. A tag of 0 or more tells apart several messages between the same two ranks.
    static Collective send(const Communicator& ranks, Index count, int to, int tag = 0);
    /// Receives the `count` values that the rank `from` sends with the same tag.
    static Collective receive(const Communicator& ranks, Index count, int from, int tag = 0);

    /// Copies the root's `count` values to every rank. `count` is the same on all ranks.
    static Collective broadcast(const Communicator& ranks, Index count, int root);
    /// Sums the ranks' values onto the root. `count` is the same on all ranks.
    static Collective reduce(const Communicator& ranks, Index count, int root);
    /// Sums the ranks' values onto every rank. `count` is the same on all ranks.
    static Collective all_reduce(const Communicator& ranks, Index count);
    /// Gives each rank the sum over itself and all lower ranks. `count` is the same on all ranks.
    static Collective scan(const Communicator& ranks, Index count);

    /// Joins the ranks' parts, in rank order, on the root. `count` is the size of this rank's part.
    static Collective gather(const Communicator& ranks, Index count, int root);
    /// Splits the root's values among the ranks. `count` is the size of this rank's part.
    static Collective scatter(const Communicator& ranks, Index count, int root);
    /// Joins the ranks' parts on every rank. `count` is the size of this rank's part.
    static Collective all_gather(const Communicator& ranks, Index count);
    /// Sums the ranks' whole sequences, and splits the sum. `count` is the size of this rank's
    /// part.
    static Collective reduce_scatter(const Communicator& ranks, Index count);
    /// Extends this rank's `count` values of a sequence by the `halo` values on each side,
    /// whichever ranks hold them. Past the ends of the sequence they are zeros, unless it is
    /// periodic.
    static Collective halo_exchange(const Communicator& ranks, Index count, Index halo,
                                    bool periodic = false);

    /// Sends `counts[r]` values to each rank r. Both x and y are in the order of the ranks.
    static Collective all_to_all(const Communicator& ranks, const std::vector<Index>& counts);

    Collective(Collective&&) noexcept;
    Collective& operator=(Collective&&) noexcept;
    ~Collective();

    /// The size of x on this rank, which is 0 if it gives no input.
    Index input_size() const;
    /// The size of y on this rank, which is 0 if it gets no output.
    Index output_size() const;

    /// Computes y = F x.
    void forward(std::span<const Real> x, std::span<Real> y) {
        start_forward(x, y);
        wait();
    }
    /// Adds the transpose of F times `y_gradient` to `x_gradient`. Each call needs an earlier
    /// forward() call of its own.
    void backward(std::span<const Real> y_gradient, std::span<Real> x_gradient) {
        start_backward(y_gradient, x_gradient);
        wait();
    }

    /// Allows one more backward() call, for a caller that runs a backward pass more than once.
    void retain() { ++forward_calls_; }

    /// Starts forward() without blocking. Neither buffer may be touched until wait() returns.
    /// Broadcast, reduce, all-reduce and scan take several rounds, and do most of them before they
    /// return.
    void start_forward(std::span<const Real> x, std::span<Real> y);
    /// Starts backward() without blocking, under the same rules as start_forward().
    void start_backward(std::span<const Real> y_gradient, std::span<Real> x_gradient);
    /// Waits for the call that was started to finish.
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
