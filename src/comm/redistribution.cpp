#include "comm/redistribution.hpp"

namespace ganglion {

Redistribution::Redistribution(const Communicator& ranks, Backend& backend, const Layout& written,
                               const Layout& read, const Terms& gradient, const InputRoute& route)
    : butterfly_(route.butterfly),
      forward_(ranks, backend, terms_of(written), route.reads),
      backward_(ranks, backend, route.gradient, written),
      read_(backend, read.boxes[ranks.rank()], read.order) {
    if (ranks.rank() < butterfly_.ranks) halving_ = std::make_unique<Halving>(ranks, backend);
    for (const Term& term : gradient.of(ranks.rank()))
        terms_.emplace_back(backend, term.boxes, gradient.order);
}

const Tensor& Redistribution::forward(const Tensor& written) {
    if (vanishes(forward_)) return written;
    read_.resize(written.samples());
    const Tensor* term = &written;
    forward_.run({&term, 1}, read_);
    if (halving_) halving_->spread(butterfly_, read_.data(), read_.samples());
    return read_;
}

std::span<Tensor* const> Redistribution::gradient_terms(Tensor& gradient) {
    term_pointers_.clear();
    for (Tensor& term : terms_) {
        term_pointers_.push_back(vanishes(backward_) ? &gradient : &term);
        term_pointers_.back()->resize(gradient.samples());
    }
    return term_pointers_;
}

void Redistribution::start_backward(Tensor& gradient) {
    if (halving_) return halving_->start_sum(butterfly_, terms_[0].data(), gradient.samples());
    if (!backward_.vanishes()) backward_.start(term_pointers_, gradient);
}

void Redistribution::finish_backward(Tensor& gradient) {
    if (halving_) {
        halving_->finish_sum();
        backward_.start(term_pointers_, gradient);
    }
    if (!vanishes(backward_)) backward_.finish(gradient);
}

}  // namespace ganglion
