#include <fmt/format.h>
#include <ganglion/collectives.hpp>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "collectives/linear_maps.hpp"
#include "partition/split.hpp"

namespace ganglion {
namespace {

template <class Real>
std::string described(const std::string& operation) {
    return fmt::format("{} of {}", operation, std::is_same_v<Real, float> ? "float" : "double");
}

/// Makes the call checker for an operation in which every rank has the same count.
template <class Real>
detail::Calls equal_calls(const Communicator& ranks, const char* name, Index count, int root) {
    detail::Calls calls(ranks, described<Real>(fmt::format("{}[{}]", name, count)), root);
    if (count < 0) calls.refuse("the count is negative");
    return calls;
}

/// Checks an argument that must name a single rank, and so cannot be all_ranks.
int one_rank(int rank) {
    if (rank < 0) throw InputError(fmt::format("there is no rank {}", rank));
    return rank;
}

Split split_of(const Communicator& ranks, Index count) {
    Split split{{0}};
    for (const Index each : ranks.all_gather(count)) {
        if (each < 0) throw on_all_ranks(InputError("a collective's count is negative"));
        split.starts.push_back(split.total() + each);
    }
    return split;
}

Route gather_route(const Communicator& ranks, Index count, int root) {
    const Split split = split_of(ranks, count);
    const bool receives = root == all_ranks || root == ranks.rank();
    Route route{count, receives ? split.total() : 0};
    for (int peer = 0; peer < ranks.size(); ++peer) {
        if (root == all_ranks || root == peer) route.sends.push_back({peer, {0, count}});
        if (receives) route.receives.push_back({peer, split.of(peer)});
    }
    return route;
}

Route halo_route(const Communicator& ranks, Index count, Index halo, bool periodic) {
    const Split split = split_of(ranks, count);
    const Index turns = periodic && split.total() > 0 ? divide_up(halo, split.total()) : 0;
    const auto window = [&](int rank) {
        return Range{split.of(rank).begin - halo, split.of(rank).end + halo};
    };
    const int rank = ranks.rank();
    Route route{count, count + 2 * halo};
    for (int peer = 0; peer < ranks.size(); ++peer) {
        for (Index shift = -turns * split.total(), turn = -turns; turn <= turns;
             ++turn, shift += split.total()) {
            const Range wanted = intersect(window(rank), split.of(peer).shifted(shift));
            const Range given = intersect(window(peer).shifted(-shift), split.of(rank));
            if (!wanted.empty())
                route.receives.push_back({peer, wanted.shifted(-window(rank).begin)});
            if (!given.empty()) route.sends.push_back({peer, given.shifted(-split.of(rank).begin)});
        }
    }
    return route;
}

/// In each round, a rank adds the partial sum of the rank `gap` below it, and `gap` doubles.
std::vector<Route> scan_routes(const Communicator& ranks, Index count) {
    std::vector<Route> routes;
    const int rank = ranks.rank();
    const Range all{0, count};
    for (int gap = 1; gap == 1 || gap < ranks.size(); gap *= 2) {
        Route& route = routes.emplace_back(Route{count, count, {{rank, all}}, {{rank, all}}});
        if (rank + gap < ranks.size()) route.sends.push_back({rank + gap, all});
        if (rank >= gap) route.receives.push_back({rank - gap, all});
    }
    return routes;
}

Route all_to_all_route(const Communicator& ranks, const std::vector<Index>& counts) {
    ranks.agree([&] {
        if (std::ssize(counts) != ranks.size() ||
            *std::min_element(counts.begin(), counts.end()) < 0)
            throw InputError("all_to_all needs a count of 0 or more for each rank");
    });
    const std::vector<Index> arriving = ranks.all_to_all(counts);
    Route route;
    for (int peer = 0; peer < ranks.size(); ++peer) {
        route.sends.push_back({peer, Range{0, counts[peer]}.shifted(route.inputs)});
        route.receives.push_back({peer, Range{0, arriving[peer]}.shifted(route.outputs)});
        route.inputs += counts[peer];
        route.outputs += arriving[peer];
    }
    return route;
}

/// MPI tags 0 and 1 are reserved for the collectives. Odd tags carry the adjoint messages.
Route send_route(Index count, int to, int tag) {
    if (count < 0 || tag < 0 || tag > 16000)
        throw InputError("a message needs a count of 0 or more, and a tag from 0 to 16000");
    return {count, 0, {{one_rank(to), {0, count}}}, {}, 2 * tag + 2};
}

}  // namespace

template <class Real>
Collective<Real>::Collective(detail::Calls calls, std::unique_ptr<LinearMap<Real>> map,
                             std::unique_ptr<LinearMap<Real>> adjoint)
    : calls_(std::move(calls)), map_(std::move(map)), adjoint_(std::move(adjoint)) {}

template <class Real>
Collective<Real>::Collective(detail::Calls calls, const Communicator& ranks,
                             const std::vector<Route>& routes)
    : calls_(std::move(calls)), map_(std::make_unique<Routed<Real>>(ranks, routes)) {
    std::vector<Route> back;
    for (const Route& route : routes) back.insert(back.begin(), route.transposed());
    adjoint_ = std::make_unique<Routed<Real>>(ranks, back);
}

template <class Real>
Collective<Real>::Collective(Collective&&) noexcept = default;
template <class Real>
Collective<Real>& Collective<Real>::operator=(Collective&&) noexcept = default;
template <class Real>
Collective<Real>::~Collective() = default;

template <class Real>
Collective<Real> Collective<Real>::send(const Communicator& ranks, Index count, int to, int tag) {
    return {{ranks, described<Real>(fmt::format("send to rank {}", to)), to, false},
            ranks,
            {send_route(count, to, tag)}};
}

template <class Real>
Collective<Real> Collective<Real>::receive(const Communicator& ranks, Index count, int from,
                                           int tag) {
    Route route = send_route(count, from, tag).transposed();
    route.tag ^= 1;
    return {{ranks, described<Real>(fmt::format("receive from rank {}", from)), from, false},
            ranks,
            {route}};
}

template <class Real>
Collective<Real> Collective<Real>::broadcast(const Communicator& ranks, Index count, int root) {
    return {equal_calls<Real>(ranks, "broadcast", count, one_rank(root)),
            std::make_unique<TreeSpread<Real>>(ranks, count, root),
            std::make_unique<TreeSummed<Real>>(ranks, count, root)};
}

template <class Real>
Collective<Real> Collective<Real>::reduce(const Communicator& ranks, Index count, int root) {
    return {equal_calls<Real>(ranks, "reduce", count, one_rank(root)),
            std::make_unique<TreeSummed<Real>>(ranks, count, root),
            std::make_unique<TreeSpread<Real>>(ranks, count, root)};
}

template <class Real>
Collective<Real> Collective<Real>::all_reduce(const Communicator& ranks, Index count) {
    return {equal_calls<Real>(ranks, "all_reduce", count, all_ranks),
            std::make_unique<TreeSummed<Real>>(ranks, count, all_ranks),
            std::make_unique<TreeSummed<Real>>(ranks, count, all_ranks)};
}

template <class Real>
Collective<Real> Collective<Real>::scan(const Communicator& ranks, Index count) {
    return {equal_calls<Real>(ranks, "scan", count, all_ranks), ranks, scan_routes(ranks, count)};
}

template <class Real>
Collective<Real> Collective<Real>::gather(const Communicator& ranks, Index count, int root) {
    return {{ranks, described<Real>("gather"), one_rank(root)},
            ranks,
            {gather_route(ranks, count, root)}};
}

template <class Real>
Collective<Real> Collective<Real>::scatter(const Communicator& ranks, Index count, int root) {
    return {{ranks, described<Real>("scatter"), one_rank(root)},
            ranks,
            {gather_route(ranks, count, root).transposed()}};
}

template <class Real>
Collective<Real> Collective<Real>::all_gather(const Communicator& ranks, Index count) {
    return {{ranks, described<Real>("all_gather"), all_ranks},
            ranks,
            {gather_route(ranks, count, all_ranks)}};
}

template <class Real>
Collective<Real> Collective<Real>::reduce_scatter(const Communicator& ranks, Index count) {
    return {{ranks, described<Real>("reduce_scatter"), all_ranks},
            ranks,
            {gather_route(ranks, count, all_ranks).transposed()}};
}

template <class Real>
Collective<Real> Collective<Real>::halo_exchange(const Communicator& ranks, Index count, Index halo,
                                                 bool periodic) {
    return {equal_calls<Real>(ranks, periodic ? "periodic halo_exchange" : "halo_exchange", halo,
                              all_ranks),
            ranks,
            {halo_route(ranks, count, halo, periodic)}};
}

template <class Real>
Collective<Real> Collective<Real>::all_to_all(const Communicator& ranks,
                                              const std::vector<Index>& counts) {
    return {{ranks, described<Real>("all_to_all"), all_ranks},
            ranks,
            {all_to_all_route(ranks, counts)}};
}

template <class Real>
Index Collective<Real>::input_size() const {
    return map_->inputs;
}

template <class Real>
Index Collective<Real>::output_size() const {
    return map_->outputs;
}

template <class Real>
void Collective<Real>::start(LinearMap<Real>& map, std::span<const Real> from, std::span<Real> to) {
    const StandardFloatMode mode;
    if (running_ != nullptr) calls_.refuse("a call was started and not waited for");
    map.start(from);
    running_ = &map;
    destination_ = to;
}

template <class Real>
void Collective<Real>::start_forward(std::span<const Real> x, std::span<Real> y) {
    calls_.check("forward", 1, -1, {{"x", x.size(), input_size()}, {"y", y.size(), output_size()}});
    start(*map_, x, y);
    ++forward_calls_;
}

template <class Real>
void Collective<Real>::start_backward(std::span<const Real> y_gradient,
                                      std::span<Real> x_gradient) {
    calls_.check("backward", 1, forward_calls_,
                 {{"y_gradient", y_gradient.size(), output_size()},
                  {"x_gradient", x_gradient.size(), input_size()}});
    start(*adjoint_, y_gradient, x_gradient);
    --forward_calls_;
}

template <class Real>
void Collective<Real>::wait() {
    const StandardFloatMode mode;
    LinearMap<Real>* map = std::exchange(running_, nullptr);
    if (map == nullptr) return;
    const std::span<const Real> values = map->finish();
    for (std::size_t i = 0; i < values.size(); ++i)
        destination_[i] = map == map_.get() ? values[i] : destination_[i] + values[i];
}

template class Collective<float>;
template class Collective<double>;

}  // namespace ganglion
