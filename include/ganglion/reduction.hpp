#pragma once

#include <optional>
#include <typeinfo>

#include <ganglion/adjoint.hpp>
#include <ganglion/calls.hpp>
#include <ganglion/reduction_tree.hpp>

namespace ganglion {

/// How a Reduction computes its result and its gradient.
enum class Form {
    derived,   ///< gathers the elements, and derives the adjoint from the operator
    optimised  ///< reduces inside the tree, and uses the operator's `pre` and `post`
};

/// A differentiable reduction of a sequence that is spread over ranks. Values and gradients have
/// the same bits however it is spread. Every call is collective.
template <class Input, class Operator,
          Form How = HasAdjoint<Operator> ? Form::optimised : Form::derived>
class Reduction {
public:
    using Result = ResultOf<Input, Operator>;

    /// Collective. The tree says which elements this rank holds, and `root` gets the result.
    explicit Reduction(ReductionTree tree, int root = all_ranks, Operator op = {})
        : tree_(std::move(tree)),
          root_(root),
          op_(std::move(op)),
          calls_(tree_.communicator(),
                 detail::describe_reduction(typeid(Operator), typeid(Input), How == Form::derived),
                 root) {}

    /// Does `width` reductions side by side: x is [this rank's elements][width]. The result, which
    /// is empty except on the root, is valid until the next call.
    std::span<const Result> forward(std::span<const Input> x, Index width = 1) {
        run("forward", x, width);
        if constexpr (How == Form::optimised) {
            if (Operator::needs_inputs) frames_[depth_].inputs.assign(x.begin(), x.end());
        }
        ++depth_;
        return results_;
    }

    /// Like forward(), but saves nothing for a backward call.
    std::span<const Result> evaluate(std::span<const Input> x, Index width = 1) {
        run("evaluate", x, width);
        return results_;
    }

    /// Backpropagates through the latest forward call that has had no backward call, and adds to
    /// x_gradient. If the root is all_ranks, each rank's result counts as a separate value, and
    /// their gradients are added.
    void backward(std::span<const Result> y_gradient, std::span<Input> x_gradient) {
        Frame& frame = undo("backward", y_gradient, x_gradient);
        if (root_ == all_ranks) {
            if (!over_ranks_) over_ranks_.emplace(tree_.communicator(), 1);
            const auto add = [](Result a, const Result& b) {
                detail::add_each(&a, 1, [&](Index) { return b; });
                return a;
            };
            y_gradient = over_ranks_->template reduce<Result>(
                frame.width, [&](Index, Index column) { return y_gradient[column]; }, add);
        }
        reverse(frame, y_gradient, x_gradient);
    }

    /// Like backward(), for a result that counts once however many ranks hold it, such as a loss.
    /// Those ranks all pass the same gradient. If the root is all_ranks, no message is sent.
    void backward_once(std::span<const Result> y_gradient, std::span<Input> x_gradient) {
        reverse(undo("backward_once", y_gradient, x_gradient), y_gradient, x_gradient);
    }

private:
    using State = StateOf<Input, Operator>;

    /// What one forward call saves for its backward call.
    struct Frame {
        Index width = 0;
        std::vector<Input>
            inputs{};  ///< derived form: all, on the root; optimised: this rank's, if needed
        std::vector<State> states{};  ///< used by the optimised form, on the root
    };

    bool is_root() const { return root_ == all_ranks || root_ == tree_.communicator().rank(); }

    void run(const char* call, std::span<const Input> x, Index width) {
        const Range own = tree_.elements();
        calls_.check(call, width, -1, {{"x", x.size(), own.size() * width}});
        frames_.resize(std::max(frames_.size(), depth_ + 1));
        Frame& frame = frames_[depth_];
        frame.width = width;
        results_.resize(is_root() ? width : 0);
        if constexpr (How == Form::optimised) {
            const auto term = [&](Index i, Index column) {
                return detail::lift(op_, x[(i - own.begin) * width + column], i);
            };
            const auto states =
                tree_.reduce<State>(width, term, std::cref(op_), root_).first(results_.size());
            frame.states.assign(states.begin(), states.end());
            for (std::size_t column = 0; column < states.size(); ++column)
                results_[column] = detail::finish(op_, states[column]);
        } else {
            frame.inputs.resize(is_root() ? tree_.size() * width : 0);
            tree_.gather(std::as_bytes(x), std::as_writable_bytes(std::span(frame.inputs)), root_);
            for (Index column = 0; column < std::ssize(results_); ++column) {
                const auto term = [&](Index i) { return frame.inputs[i * width + column]; };
                results_[column] =
                    detail::finish(op_, detail::fold(op_, {0, tree_.size()}, tree_.grain(), term));
            }
        }
    }

    Frame& undo(const char* call, std::span<const Result> y_gradient, std::span<Input> x_gradient) {
        const Index width = depth_ > 0 ? frames_[depth_ - 1].width : 0;
        calls_.check(call, width, static_cast<Index>(depth_),
                     {{"y_gradient", y_gradient.size(), is_root() ? width : 0},
                      {"x_gradient", x_gradient.size(), tree_.elements().size() * width}});
        return frames_[--depth_];
    }

    void reverse(Frame& frame, std::span<const Result> y_gradient,
                 std::span<Input> x_gradient) requires(How == Form::derived) {
        const Index width = frame.width;
        std::vector<Input> column(is_root() ? tree_.size() : 0);
        for (Index c = 0; c < std::ssize(y_gradient); ++c) {
            for (Index i = 0; i < tree_.size(); ++i) column[i] = frame.inputs[i * width + c];
            column = derive_gradient(op_, column, y_gradient[c], tree_.grain());
            for (Index i = 0; i < tree_.size(); ++i) frame.inputs[i * width + c] = column[i];
        }
        std::vector<Input> own(x_gradient.size());
        tree_.scatter(std::as_bytes(std::span(frame.inputs)),
                      std::as_writable_bytes(std::span(own)), root_);
        detail::add_each(x_gradient.data(), std::ssize(own), [&](Index i) { return own[i]; });
    }

    void reverse(Frame& frame, std::span<const Result> y_gradient,
                 std::span<Input> x_gradient) requires(How == Form::optimised) {
        // A single broadcast carries the seeds, and also the result if the operator needs it.
        using Seed = decltype(op_.pre(State{}, Result{}));
        struct Short {
            Seed seed;
        };
        struct Long {
            Seed seed;
            State result;
        };
        using Message = std::conditional_t<Operator::needs_result, Long, Short>;
        const Index width = frame.width;
        message_.resize(width * sizeof(Message));
        auto* messages = reinterpret_cast<Message*>(message_.data());
        for (Index column = 0; column < std::ssize(y_gradient); ++column) {
            messages[column].seed = op_.pre(frame.states[column], y_gradient[column]);
            if constexpr (Operator::needs_result) messages[column].result = frame.states[column];
        }
        if (root_ != all_ranks) tree_.broadcast(message_, root_);
        const Range own = tree_.elements();
        for (Index i = own.begin; i < own.end; ++i) {
            const Index first = (i - own.begin) * width;
            detail::add_each(x_gradient.data() + first, width, [&](Index column) {
                State y{};
                if constexpr (Operator::needs_result) y = messages[column].result;
                return detail::post(op_,
                                    Operator::needs_inputs ? frame.inputs[first + column] : Input{},
                                    y, messages[column].seed, i);
            });
        }
    }

    ReductionTree tree_;
    int root_;
    Operator op_;
    detail::Calls calls_;
    std::optional<ReductionTree> over_ranks_;
    std::vector<Frame> frames_;  ///< kept for reuse; the first `depth_` are live
    std::size_t depth_ = 0;
    std::vector<Result> results_;
    std::vector<std::byte> message_;
};

}  // namespace ganglion
