#include "comm/exchange.hpp"

namespace ganglion {

Exchange::Exchange(const Communicator& ranks, Backend& backend, const ExchangeRoute& route)
    : ranks_(ranks),
      backend_(backend),
      join_(route.from.join),
      order_(route.from.order),
      plan_(plan_transfers(route.from, route.to, ranks.rank())),
      waves_(route.from, route.to),
      first_own_term_(route.from.of(ranks.rank()).data() - route.from.terms.data()),
      messages_(ranks, backend),
      staging_(backend) {
    if (join_ == Terms::Join::tree)
        merges_ = plan_merges(route.from.subtrees(), route.from.leaves).merges;
}

Box Exchange::in_wave(const Transfer& transfer) const {
    return wave_of(transfer.box, order_, wave_count_, wave_);
}

View Exchange::own_part(const Transfer& transfer) const {
    return terms_[transfer.term - first_own_term_]->view(in_wave(transfer));
}

bool Exchange::is_staged(const Transfer& receive, const Tensor& to) const {
    return receive.peer != ranks_.rank() &&
           (join_ != Terms::Join::copy || !is_packed(to.view(in_wave(receive)), order_));
}

void Exchange::start_wave(const Tensor& to) {
    Index features = 0;
    for (const Transfer& receive : plan_.receives)
        features += is_staged(receive, to) ? in_wave(receive).size() : 0;
    for (const Transfer& send : plan_.sends)
        features += is_packed(own_part(send), order_) ? 0 : in_wave(send).size();
    float* staging = staging_.floats(features * to.samples());
    const auto staged = [&](const Transfer& transfer) {
        const View view = packed_view(staging, in_wave(transfer), to.samples(), order_);
        staging += view.count();
        return view;
    };
    arrived_.clear();
    for (const Transfer& receive : plan_.receives) {
        if (receive.peer == ranks_.rank()) {
            arrived_.push_back(own_part(receive));
            continue;
        }
        arrived_.push_back(is_staged(receive, to) ? staged(receive) : to.view(in_wave(receive)));
        messages_.receive(receive.peer, arrived_.back().data, arrived_.back().count());
    }
    for (const Transfer& send : plan_.sends) {
        View part = own_part(send);
        if (!is_packed(part, order_)) {
            const View packed = staged(send);
            if (packed.count() > 0) backend_.copy(part, packed);
            part = packed;
        }
        messages_.send(send.peer, part.data, part.count());
    }
    messages_.start();
}

void Exchange::join_tree(const Tensor& to) {
    // Each box has consecutive arrivals, one for each subtree.
    for (std::size_t first = 0; first < arrived_.size(); first += merges_.size() + 1) {
        const View* nodes = &arrived_[first];
        if (nodes[0].count() == 0) continue;
        const View result = to.view(in_wave(plan_.receives[first]));
        const bool direct = to.order() == order_;
        for (const Merge& merge : merges_) {
            const bool last = &merge == &merges_.back();
            backend_.add(nodes[merge.left], nodes[merge.right],
                         last && direct ? result : nodes[merge.left]);
        }
        if (!direct) backend_.copy(nodes[0], result);
    }
}

void Exchange::start(std::span<const Tensor* const> terms, const Tensor& to) {
    terms_.assign(terms.begin(), terms.end());
    wave_count_ = waves_.count(to.samples(), chunk_floats(ranks_));
    wave_ = 0;
    start_wave(to);
}

void Exchange::finish(const Tensor& to) {
    messages_.finish();
    if (join_ == Terms::Join::tree) {
        join_tree(to);
        while (++wave_ < wave_count_) {
            start_wave(to);
            messages_.finish();
            join_tree(to);
        }
        return;
    }
    if (join_ == Terms::Join::chain) backend_.zero(to.data(), to.size());
    for (std::size_t i = 0; i < arrived_.size(); ++i) {
        const View place = to.view(plan_.receives[i].box);
        if (join_ == Terms::Join::chain) {
            backend_.add(place, arrived_[i], place);
        } else if (place.data != arrived_[i].data) {
            backend_.copy(arrived_[i], place);
        }
    }
}

}  // namespace ganglion
