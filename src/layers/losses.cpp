#include "layers/losses.hpp"

#include <ganglion/operators.hpp>
#include <ganglion/reduction.hpp>

namespace ganglion {
namespace {

/// -sum(target * log softmax(output)), in one trip through the tree.
struct CrossEntropyOperator {
    struct State {
        LogSumExp::State<float> exponentials;
        float target;    ///< their sum, which is 1 for probabilities
        float weighted;  ///< the sum of target * output
    };

    static State term(float output, float target) {
        const float product = target * output;
        return {{output, 1}, target, target == 0 ? 0.0F : product};
    }
    State operator()(const State& a, const State& b) const {
        return {LogSumExp()(a.exponentials, b.exponentials), a.target + b.target,
                a.weighted + b.weighted};
    }
};

class CrossEntropy final : public Loss {
public:
    void evaluate(const LossBatch& batch, std::span<float> losses,
                  std::span<float> gradient) override {
        const auto term = [&](Index output, Index sample) {
            const Index at = batch.at(output, sample);
            return CrossEntropyOperator::term(batch.outputs[at], batch.targets[at]);
        };
        const auto sums = batch.tree.reduce<CrossEntropyOperator::State>(batch.samples, term,
                                                                         CrossEntropyOperator());
        seeds_.resize(batch.samples);
        for (Index sample = 0; sample < batch.samples; ++sample) {
            const auto& [exponentials, target, weighted] = sums[sample];
            // For a class, the first difference is between two outputs, and so loses nothing.
            losses[sample] =
                (target * exponentials.shift - weighted) + target * math::log(exponentials.scale);
            seeds_[sample] = LogSumExp().pre(exponentials, target);
        }
        for (Index first = 0; first < std::ssize(gradient); first += batch.samples) {
            for (Index sample = 0; sample < batch.samples; ++sample) {
                gradient[first + sample] =
                    LogSumExp().post(batch.outputs[first + sample], {}, seeds_[sample]) -
                    batch.targets[first + sample];
            }
        }
    }

private:
    std::vector<LogSumExp::State<float>> seeds_;
};

/// mean(x^2), for each sample's residuals.
struct MeanSquare : Needs<true, false> {
    float size;

    float lift(float x, Index /*index*/) const { return x * x; }
    float operator()(float a, float b) const { return a + b; }
    float finish(float squares) const { return squares / size; }
    float pre(float /*y*/, float gradient) const { return 2 * gradient / size; }
    float post(float x, float /*y*/, float seed) const { return x * seed; }
};

/// mean(|x|) + max(|x|).
struct MeanPlusMax : L1Max {
    float size;

    float finish(const Residual<float>& y) const { return y.l1 / size + y.largest.value; }
    Residual<float> pre(const Residual<float>& y, float gradient) const {
        return L1Max::pre(y, {gradient / size, {gradient, 0}});
    }
};

/// An operator on output - target.
template <class Operator>
class ResidualLoss final : public Loss {
public:
    void evaluate(const LossBatch& batch, std::span<float> losses,
                  std::span<float> gradient) override {
        if (!reduction_)
            reduction_.emplace(batch.tree, all_ranks,
                               Operator{{}, static_cast<float>(batch.tree.size())});
        for (std::size_t i = 0; i < gradient.size(); ++i)
            gradient[i] = batch.outputs[i] - batch.targets[i];
        std::copy_n(reduction_->forward(gradient, batch.samples).begin(), batch.samples,
                    losses.begin());
        ones_.resize(batch.samples, 1);
        std::fill(gradient.begin(), gradient.end(), 0.0F);
        reduction_->backward_once(ones_, gradient);
    }

private:
    std::optional<Reduction<float, Operator>> reduction_;
    std::vector<float> ones_;
};

template <class Operator>
auto reduce_outputs(const LossBatch& batch, Operator op) {
    const auto term = [&](Index output, Index sample) {
        return op.lift(batch.outputs[batch.at(output, sample)], output);
    };
    return batch.tree.reduce<StateOf<float, Operator>>(batch.samples, term, op);
}

}  // namespace

std::unique_ptr<Loss> make_loss(LossKind kind) {
    if (kind == LossKind::mse) return std::make_unique<ResidualLoss<MeanSquare>>();
    if (kind == LossKind::l1_lmax) return std::make_unique<ResidualLoss<MeanPlusMax>>();
    return std::make_unique<CrossEntropy>();
}

std::vector<Index> predicted_classes(const LossBatch& batch) {
    std::vector<Index> classes;
    for (const Located<float>& best : reduce_outputs(batch, ArgMax()))
        classes.push_back(best.index);
    return classes;
}

void softmax(const LossBatch& batch, std::span<float> probabilities) {
    // It is the gradient of log-sum-exp.
    const LogSumExp op;
    const auto sums = reduce_outputs(batch, op);
    for (Index i = 0; i < std::ssize(probabilities); ++i)
        probabilities[i] = op.post(batch.outputs[i], {}, op.pre(sums[i % batch.samples], 1.0F));
}

}  // namespace ganglion
