#include "layers/losses.hpp"

#include <ganglion/adjoint.hpp>

#include "layers/split_fold.hpp"

namespace ganglion {
namespace {

template <class Kind>
class BuiltIn final : public Criterion {
public:
    BuiltIn(Backend& backend, ReductionTree& tree)
        : backend_(backend), tree_(tree), fold_(backend, tree), targets_(backend) {}

    void forward(const Tensor& outputs, std::span<const float> targets,
                 std::span<float> losses) override {
        const Index samples = std::ssize(losses);
        backend_.upload(targets, targets_.floats(std::ssize(targets)));
        loss_ = {{outputs.data(), targets_.floats(), samples, tree_.elements().begin,
                  static_cast<float>(tree_.size())}};
        sums_ = fold_.run(loss_, samples);
        host_sums_.resize(samples);
        fold_.download(std::span(host_sums_));
        for (Index s = 0; s < samples; ++s) losses[s] = loss_.loss(host_sums_[s]);
    }

    void backward(float* gradient, Index batch) override {
        backend_.map({tree_.elements().size(), loss_.samples,
                      LossGradient<Kind>{loss_, sums_, gradient, static_cast<float>(batch)}});
    }

private:
    Backend& backend_;
    ReductionTree& tree_;
    SplitFold fold_;
    Workspace targets_;
    Kind loss_{};
    const typename Kind::State* sums_ = nullptr;
    std::vector<typename Kind::State> host_sums_;
};

/// A program's own loss works in host memory.
class OwnLoss final : public Criterion {
public:
    OwnLoss(Backend& backend, ReductionTree& tree, std::unique_ptr<Loss> loss)
        : backend_(backend), tree_(tree), loss_(std::move(loss)) {}

    void forward(const Tensor& outputs, std::span<const float> targets,
                 std::span<float> losses) override {
        outputs_.resize(targets.size());
        gradient_.resize(targets.size());
        backend_.download(outputs.data(), outputs_);
        loss_->evaluate({tree_, std::ssize(losses), outputs_, targets}, losses, gradient_);
    }

    void backward(float* gradient, Index batch) override {
        for (float& value : gradient_) value /= static_cast<float>(batch);
        backend_.upload(gradient_, gradient);
    }

private:
    Backend& backend_;
    ReductionTree& tree_;
    std::unique_ptr<Loss> loss_;
    std::vector<float> outputs_;
    std::vector<float> gradient_;
};

template <class Operator>
auto reduce_outputs(const LossBatch& batch, Operator op) {
    const auto term = [&](Index output, Index sample) {
        return op.lift(batch.outputs[batch.at(output, sample)], output);
    };
    return batch.tree.reduce<StateOf<float, Operator>>(batch.samples, term, op);
}

}  // namespace

std::unique_ptr<Criterion> make_criterion(Backend& backend, ReductionTree& tree, LossKind kind,
                                          std::unique_ptr<Loss> own) {
    if (own) return std::make_unique<OwnLoss>(backend, tree, std::move(own));
    if (kind == LossKind::mse) return std::make_unique<BuiltIn<MeanSquare>>(backend, tree);
    if (kind == LossKind::l1_lmax) return std::make_unique<BuiltIn<MeanPlusMax>>(backend, tree);
    return std::make_unique<BuiltIn<CrossEntropy>>(backend, tree);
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
