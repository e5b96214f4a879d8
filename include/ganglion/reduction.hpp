#pragma once

#include <optional>
#include <typeinfo>

#include <ganglion/calls.hpp>
#include <ganglion/float_mode.hpp>
#include <ganglion/reduction_forms.hpp>

namespace ganglion {

/// How a Reduction computes its result and its gradient.
enum class Form {
    derived,   ///< derives the adjoint from the operator
    optimised  ///< uses the operator's `pre` and `post`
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
        run("forward", x, width, true);
        ++depth_;
        return results_;
    }

    /// Like forward(), but saves nothing for a backward call.
    std::span<const Result> evaluate(std::span<const Input> x, Index width = 1) {
        run("evaluate", x, width, false);
        return results_;
    }

    /// Backpropagates through the latest forward call that has had no backward call, and adds to
    /// x_gradient. If the root is all_ranks, each rank's result counts as a separate value, and
    /// their gradients are added.
    void backward(std::span<const Result> y_gradient, std::span<Input> x_gradient) {
        const StandardFloatMode mode;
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
        frame.form.backward({tree_, op_, root_, frame.width}, y_gradient, x_gradient);
    }

    /// Like backward(), for a result that counts once however many ranks hold it, such as a loss.
    /// Those ranks all pass the same gradient. If the root is all_ranks, no message is sent.
    void backward_once(std::span<const Result> y_gradient, std::span<Input> x_gradient) {
        const StandardFloatMode mode;
        Frame& frame = undo("backward_once", y_gradient, x_gradient);
        frame.form.backward({tree_, op_, root_, frame.width}, y_gradient, x_gradient);
    }

private:
    static auto make_form() {
        if constexpr (How == Form::optimised) {
            return detail::OptimisedForm<Input, Operator>();
        } else if constexpr (detail::HasPlainState<Input, Operator>) {
            return detail::DerivedForm<Input, Operator>();
        } else {
            return detail::GatheredForm<Input, Operator>();
        }
    }

    /// What one forward call saves for its backward call.
    struct Frame {
        Index width = 0;
        decltype(make_form()) form{};
    };

    bool is_root() const { return root_ == all_ranks || root_ == tree_.communicator().rank(); }

    void run(const char* call, std::span<const Input> x, Index width, bool saves) {
        const StandardFloatMode mode;
        const Range own = tree_.elements();
        calls_.check(call, width, -1, {{"x", x.size(), own.size() * width}});
        frames_.resize(std::max(frames_.size(), depth_ + 1));
        Frame& frame = frames_[depth_];
        frame.width = width;
        results_.resize(is_root() ? width : 0);
        frame.form.forward({tree_, op_, root_, width}, x, results_, saves);
    }

    Frame& undo(const char* call, std::span<const Result> y_gradient, std::span<Input> x_gradient) {
        const Index width = depth_ > 0 ? frames_[depth_ - 1].width : 0;
        calls_.check(call, width, static_cast<Index>(depth_),
                     {{"y_gradient", y_gradient.size(), is_root() ? width : 0},
                      {"x_gradient", x_gradient.size(), tree_.elements().size() * width}});
        return frames_[--depth_];
    }

    ReductionTree tree_;
    int root_;
    Operator op_;
    detail::Calls calls_;
    std::optional<ReductionTree> over_ranks_;
    std::vector<Frame> frames_;  ///< kept for reuse; the first `depth_` are in use
    std::size_t depth_ = 0;
    std::vector<Result> results_;
};

}  // namespace ganglion
