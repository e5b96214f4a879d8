#pragma once

#include <span>
#include <vector>

#include <ganglion/communicator.hpp>

#include "backend/tensor.hpp"
#include "partition/transfers.hpp"
#include "partition/tree.hpp"

namespace ganglion {

/// Puts a tensor together from its terms, in another layout. Each part travels straight to the
/// rank that needs it, and is added there in the terms' order, whenever it arrives.
class Exchange {
public:
    Exchange(const Communicator& ranks, Backend& backend, const Terms& from, const Layout& to);

    /// Whether this rank already holds what it needs, in the right order, and nothing else.
    bool vanishes() const { return vanishes_; }

    /// A tensor for each of this rank's terms.
    const std::vector<Term>& own_terms() const { return own_terms_; }

    /// Collective. Terms that are added may be overwritten.
    void run(std::span<const Tensor* const> terms, Tensor& to) {
        start(terms, to);
        finish(to);
    }

    /// The same in two halves, between which other work may go on.
    void start(std::span<const Tensor* const> terms, Tensor& to);
    void finish(Tensor& to);

private:
    View arrival_place(const Transfer& transfer, const Tensor& to, float*& staging) const;
    View packed(const View& part, float*& staging);
    void post();
    void join_tree(const Tensor& to);

    Backend& backend_;
    int rank_;
    Terms::Join join_;
    Order order_;
    TransferPlan plan_;
    std::vector<Term> own_terms_;
    std::size_t first_own_term_ = 0;
    std::vector<Merge> merges_;
    bool vanishes_ = false;
    Messages messages_;
    std::unique_ptr<Courier> courier_;
    Tensor staging_;
    std::vector<std::span<float>> outgoing_;  ///< one for each send of the plan
    std::vector<std::span<float>> incoming_;  ///< and for each receive from another rank
    std::vector<View> arrived_;               ///< one for each receive of the plan
};

/// Copies a tensor into another layout, which may have ghosts.
class Fetch {
public:
    Fetch(const Communicator& ranks, Backend& backend, const Layout& written, const Layout& read)
        : exchange_(ranks, backend, terms_of(written), read),
          read_(backend, read.boxes[ranks.rank()], read.order) {}

    /// Collective. The result is valid until the next call, and may be `written` itself.
    const Tensor& run(const Tensor& written);

private:
    Exchange exchange_;
    Tensor read_;
};

/// Joins the layout that one layer writes to the one that the next reads. Forward it only copies:
/// an all-gather, a ghost exchange and a flattening are all cases. Backward is its adjoint, which
/// adds the gradients of a value's copies.
class Redistribution {
public:
    Redistribution(const Communicator& ranks, Backend& backend, const Layout& written,
                   const Layout& read, const Terms& gradient);

    const Tensor& forward(const Tensor& written) { return forward_.run(written); }

    /// Where the reader leaves its terms of the gradient. One may be `gradient` itself.
    std::span<Tensor* const> gradient_terms(Tensor& gradient);
    void backward(Tensor& gradient) {
        start_backward(gradient);
        finish_backward(gradient);
    }
    void start_backward(Tensor& gradient);
    void finish_backward(Tensor& gradient);

private:
    Fetch forward_;
    Exchange backward_;
    std::vector<Tensor> terms_;
    std::vector<Tensor*> term_pointers_;
};

}  // namespace ganglion
