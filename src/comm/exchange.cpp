#include "comm/exchange.hpp"

#include <utility>

namespace ganglion {
namespace {

/// A reduction may run between the two halves of an exchange.
constexpr int exchange_tag = 1;

std::span<float> floats_of(const View& packed) {
    return {packed.data, static_cast<std::size_t>(packed.count())};
}

/// Room for every message that cannot go straight from or into a tensor. Untouched pages cost
/// nothing.
Boxes staging_boxes(const TransferPlan& plan, int rank) {
    Index features = 0;
    for (const Transfer& send : plan.sends) features += send.box.size();
    for (const Transfer& receive : plan.receives)
        features += receive.peer == rank ? 0 : receive.box.size();
    return {{{0, features}}};
}

}  // namespace

Exchange::Exchange(const Communicator& ranks, Backend& backend, const Terms& from, const Layout& to)
    : backend_(backend),
      rank_(ranks.rank()),
      join_(from.join),
      order_(from.order),
      plan_(plan_transfers(from, to, rank_)),
      messages_(ranks),
      staging_(backend, staging_boxes(plan_, rank_), Order::samples_last) {
    std::vector<Range> nodes;
    for (const Term& term : from.terms) {
        if (term.rank < rank_) ++first_own_term_;
        if (term.rank == rank_) own_terms_.push_back(term);
        nodes.push_back(term.node);
    }
    if (join_ == Terms::Join::tree) merges_ = plan_merges(nodes, from.leaves).merges;
    if (staging_.features() > 0) courier_ = backend.make_courier();
    vanishes_ = staging_.features() == 0 && own_terms_.size() == 1 && order_ == to.order &&
                own_terms_[0].boxes == to.boxes[rank_];
}

View Exchange::arrival_place(const Transfer& transfer, const Tensor& to, float*& staging) const {
    const View place = to.view(transfer.box);
    if (join_ == Terms::Join::copy && is_packed(place, order_)) return place;
    return packed_view(std::exchange(staging, staging + place.count()), transfer.box, to.samples(),
                       order_);
}

View Exchange::packed(const View& part, float*& staging) {
    if (is_packed(part, order_)) return part;
    const Box box{{0, part.size[1]}, {0, part.size[2]}, {0, part.size[3]}};
    const View copy =
        packed_view(std::exchange(staging, staging + part.count()), box, part.size[0], order_);
    backend_.copy(part, copy);
    return copy;
}

void Exchange::post() {
    auto place = incoming_.begin();
    for (const Transfer& receive : plan_.receives) {
        if (receive.peer != rank_)
            messages_.receive(receive.peer, std::as_writable_bytes(*place++), exchange_tag);
    }
    for (std::size_t i = 0; i < outgoing_.size(); ++i)
        messages_.send(plan_.sends[i].peer, std::as_bytes(outgoing_[i]), exchange_tag);
}

void Exchange::join_tree(const Tensor& to) {
    // Every term covers every box, so each box has a run of one arrival for each term.
    for (std::size_t first = 0; first < arrived_.size(); first += merges_.size() + 1) {
        const View* nodes = &arrived_[first];
        const View result = to.view(plan_.receives[first].box);
        const bool direct = !merges_.empty() && to.order() == order_;
        for (const Merge& merge : merges_) {
            const bool last = &merge == &merges_.back();
            backend_.add(nodes[merge.left], nodes[merge.right],
                         last && direct ? result : nodes[merge.left]);
        }
        if (!direct) backend_.copy(nodes[0], result);
    }
}

void Exchange::start(std::span<const Tensor* const> terms, Tensor& to) {
    const auto own_part = [&](const Transfer& transfer) {
        return terms[transfer.term - first_own_term_]->view(transfer.box);
    };
    staging_.resize(to.samples());
    float* staging = staging_.data();
    arrived_.clear();
    incoming_.clear();
    outgoing_.clear();
    for (const Transfer& receive : plan_.receives) {
        arrived_.push_back(receive.peer == rank_ ? own_part(receive)
                                                 : arrival_place(receive, to, staging));
        if (receive.peer != rank_) incoming_.push_back(floats_of(arrived_.back()));
    }
    for (const Transfer& send : plan_.sends)
        outgoing_.push_back(floats_of(packed(own_part(send), staging)));
    if (courier_) return courier_->collect(outgoing_, incoming_);
    post();
}

void Exchange::finish(Tensor& to) {
    if (courier_) {
        // The back end has been given its next work by now, and does that while this one waits.
        courier_->wait();
        post();
    }
    messages_.wait();
    if (courier_) courier_->deliver();
    if (join_ == Terms::Join::tree) return join_tree(to);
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

const Tensor& Fetch::run(const Tensor& written) {
    if (exchange_.vanishes()) return written;
    read_.resize(written.samples());
    const Tensor* term = &written;
    exchange_.run({&term, 1}, read_);
    return read_;
}

Redistribution::Redistribution(const Communicator& ranks, Backend& backend, const Layout& written,
                               const Layout& read, const Terms& gradient)
    : forward_(ranks, backend, written, read), backward_(ranks, backend, gradient, written) {
    for (const Term& term : backward_.own_terms())
        terms_.emplace_back(backend, term.boxes, gradient.order);
}

std::span<Tensor* const> Redistribution::gradient_terms(Tensor& gradient) {
    term_pointers_.clear();
    for (Tensor& term : terms_) {
        term_pointers_.push_back(backward_.vanishes() ? &gradient : &term);
        term_pointers_.back()->resize(gradient.samples());
    }
    return term_pointers_;
}

void Redistribution::start_backward(Tensor& gradient) {
    if (!backward_.vanishes()) backward_.start(term_pointers_, gradient);
}

void Redistribution::finish_backward(Tensor& gradient) {
    if (!backward_.vanishes()) backward_.finish(gradient);
}

}  // namespace ganglion
