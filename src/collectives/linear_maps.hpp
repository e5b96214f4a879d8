#pragma once

// The basic communication patterns from which Collective's operations and adjoints are built.

#include <algorithm>
#include <functional>

#include <ganglion/reduction_tree.hpp>

#include "partition/tree.hpp"

namespace ganglion {

template <class Real>
class LinearMap {
public:
    LinearMap(Index input_count, Index output_count) : inputs(input_count), outputs(output_count) {}
    LinearMap(const LinearMap&) = delete;
    LinearMap& operator=(const LinearMap&) = delete;
    virtual ~LinearMap() = default;

    virtual void start(std::span<const Real> input) = 0;
    /// Returns the output, which is valid until the next start().
    virtual std::span<const Real> finish() = 0;

    const Index inputs;
    const Index outputs;
};

/// One round of messages. Two ranks list the pieces between them in the same order.
struct Route {
    struct Piece {
        int peer;
        Range place;
    };

    Index inputs = 0;
    Index outputs = 0;
    std::vector<Piece> sends{};
    std::vector<Piece> receives{};
    int tag = 0;

    Route transposed() const { return {outputs, inputs, receives, sends, tag ^ 1}; }
};

/// Runs routes one after another. Consecutive pieces that arrive for the same range are added in
/// tree order; any others that overlap are added in sequence. A range that gets nothing is zero.
template <class Real>
class Routed final : public LinearMap<Real> {
public:
    Routed(const Communicator& ranks, std::vector<Route> routes)
        : LinearMap<Real>(routes.front().inputs, routes.back().outputs),
          routes_(std::move(routes)),
          messages_(ranks) {}

    void start(std::span<const Real> input) override {
        for (const Route& route : routes_) {
            post(route, input);
            if (&route != &routes_.back()) input = collect(route);
        }
    }

    std::span<const Real> finish() override { return collect(routes_.back()); }

private:
    void post(const Route& route, std::span<const Real> input) {
        Index total = 0;
        for (const Route::Piece& piece : route.receives) total += piece.place.size();
        arrived_.resize(total);
        Real* next = arrived_.data();
        for (const auto& [peer, place] : route.receives) {
            messages_.receive(peer, std::as_writable_bytes(std::span(next, place.size())),
                              route.tag);
            next += place.size();
        }
        for (const auto& [peer, place] : route.sends)
            messages_.send(peer, std::as_bytes(input.subspan(place.begin, place.size())),
                           route.tag);
    }

    std::span<const Real> collect(const Route& route) {
        messages_.wait();
        // Start from -0: adding it changes no value, not even a zero, so a lone piece is copied
        // exactly.
        output_.assign(route.outputs, 0);
        for (const auto& [peer, place] : route.receives)
            std::fill_n(output_.data() + place.begin, place.size(), -Real{0});
        Real* first = arrived_.data();
        for (auto piece = route.receives.begin(); piece != route.receives.end();) {
            const Range place = piece->place;
            const Index size = place.size();
            Index count = 0;
            for (; piece != route.receives.end() && piece->place == place; ++piece) ++count;
            join_by_levels(count, [&](Index gap, Index pairs) {
                for (Index left = 0; left < 2 * gap * pairs; left += 2 * gap)
                    add(first + left * size, first + (left + gap) * size, size);
            });
            add(output_.data() + place.begin, first, size);
            first += count * size;
        }
        return output_;
    }

    static void add(Real* sums, const Real* terms, Index count) {
        for (Index i = 0; i < count; ++i) sums[i] += terms[i];
    }

    std::vector<Route> routes_;
    Messages messages_;
    std::vector<Real> arrived_;
    std::vector<Real> output_;
};

/// Sums every rank's values, onto the root or onto all ranks.
template <class Real>
class TreeSummed final : public LinearMap<Real> {
public:
    TreeSummed(const Communicator& ranks, Index count, int root)
        : LinearMap<Real>(count, root == all_ranks || root == ranks.rank() ? count : 0),
          tree_(ranks, 1),
          root_(root) {}

    void start(std::span<const Real> input) override {
        sums_ = tree_.reduce<Real>(
            this->inputs, [&](Index /*rank*/, Index i) { return input[i]; }, std::plus<>(), root_);
    }

    std::span<const Real> finish() override { return sums_.first(this->outputs); }

private:
    ReductionTree tree_;
    int root_;
    std::span<const Real> sums_;
};

/// Broadcasts the root's values to every rank. This is the adjoint of a sum onto that root.
template <class Real>
class TreeSpread final : public LinearMap<Real> {
public:
    TreeSpread(const Communicator& ranks, Index count, int root)
        : LinearMap<Real>(root == ranks.rank() ? count : 0, count),
          tree_(ranks, 1),
          root_(root),
          values_(count) {}

    void start(std::span<const Real> input) override {
        std::copy(input.begin(), input.end(), values_.begin());
        tree_.broadcast(std::as_writable_bytes(std::span(values_)), root_);
    }

    std::span<const Real> finish() override { return values_; }

private:
    ReductionTree tree_;
    int root_;
    std::vector<Real> values_;
};

}  // namespace ganglion
