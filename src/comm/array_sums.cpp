#include "comm/array_sums.hpp"

#include <bit>

#include "backend/tensor.hpp"

namespace ganglion {

Halving::Halving(const Communicator& ranks, Backend& backend)
    : ranks_(ranks),
      backend_(backend),
      messages_{MessageBatch(ranks, backend), MessageBatch(ranks, backend)},
      arrivals_{Workspace(backend), Workspace(backend)} {}

void Halving::start_hop(std::size_t number) {
    const Hop& hop = hops_[number];
    MessageBatch& batch = messages_[number % 2];
    batch.receive(hop.peer, arrivals_[number % 2].floats(hop.receive.size()), hop.receive.size());
    batch.send(hop.peer, values_ + hop.send.begin, hop.send.size());
    batch.start();
}

void Halving::start_sum(Butterfly butterfly, float* values, Index width) {
    hops_ = butterfly.hops(ranks_.rank(), width, chunk_floats(ranks_));
    values_ = values;
    if (!hops_.empty()) start_hop(0);
}

void Halving::finish_sum() {
    for (std::size_t number = 0; number < hops_.size(); ++number) {
        const Hop& hop = hops_[number];
        const bool last = number + 1 == hops_.size();
        const bool overlaps = !last && hops_[number + 1].round == hop.round;
        messages_[number % 2].finish();
        if (overlaps) start_hop(number + 1);
        const View own = run_view(values_ + hop.receive.begin, hop.receive.size());
        if (own.count() > 0)
            backend_.add(own, run_view(arrivals_[number % 2].floats(), own.count()), own);
        if (!overlaps && !last) start_hop(number + 1);
    }
}

void Halving::spread(Butterfly butterfly, float* values, Index width) {
    // Values arrive in place with no buffer, so messages need not be cut into chunks.
    const std::vector<Hop> hops =
        butterfly.hops(ranks_.rank(), width, std::max<Index>(butterfly.items * width, 1));
    for (auto hop = hops.rbegin(); hop != hops.rend(); ++hop) {
        messages_[0].receive(hop->peer, values + hop->send.begin, hop->send.size());
        messages_[0].send(hop->peer, values + hop->receive.begin, hop->receive.size());
        messages_[0].start();
        messages_[0].finish();
    }
}

ArraySum::ArraySum(const Communicator& ranks, Backend& backend)
    : ranks_(ranks),
      backend_(backend),
      halving_(ranks, backend),
      messages_(ranks, backend),
      arrivals_(backend) {}

void ArraySum::run(float* values, Index count, bool idle) {
    if (ranks() == 1 || count == 0) return;
    if (idle) backend_.zero(values, count);
    if (std::has_single_bit(static_cast<unsigned>(ranks()))) {
        halving_.start_sum({ranks(), count}, values, 1);
        halving_.finish_sum();
        return halving_.spread({ranks(), count}, values, 1);
    }
    const Index chunk = chunk_floats(ranks_);
    for (Index begin = 0; begin < count; begin += chunk)
        run_directly(values, {begin, std::min(begin + chunk, count)});
}

void ArraySum::run_directly(float* values, Range chunk) {
    const std::vector<Hop> hops = scatter_hops(chunk, ranks(), ranks_.rank());
    const View own = run_view(values + hops[0].receive.begin, hops[0].receive.size());
    const Index width = own.count();
    float* const terms = arrivals_.floats(ranks() * width);  // [rank][this rank's share]
    for (const Hop& hop : hops) {
        messages_.receive(hop.peer, terms + hop.peer * width, width);
        messages_.send(hop.peer, values + hop.send.begin, hop.send.size());
    }
    messages_.start();
    if (width > 0) backend_.copy(own, run_view(terms + ranks_.rank() * width, width));
    messages_.finish();
    add_rows(backend_, terms, ranks(), width);
    if (width > 0) backend_.copy(run_view(terms, width), own);
    for (const Hop& hop : hops) {
        messages_.receive(hop.peer, values + hop.send.begin, hop.send.size());
        messages_.send(hop.peer, own.data, width);
    }
    messages_.start();
    messages_.finish();
}

}  // namespace ganglion
