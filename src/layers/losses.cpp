#include "layers/losses.hpp"

#include <ganglion/adjoint.hpp>
#include <ganglion/float_mode.hpp>

#include "layers/split_sums.hpp"

namespace ganglion {
namespace {

/// The columns that one microbatch has of a replica's targets and losses.
class LossColumns {
public:
    explicit LossColumns(StepSchedule& schedule)
        : all_(schedule.goal.share.samples() * schedule.positions),
          own_(Range{0, schedule.samples()}.shifted(schedule.slots().begin * schedule.positions)) {
        if (schedule.results.losses == TensorId::none)
            schedule.results.losses = schedule.lasting(all_);
        losses_ = schedule.results.losses;
    }

    Index size() const { return own_.size(); }

    void copy_targets(const StepData& step, std::span<float> out) const {
        for (Index row = 0; row * size() < std::ssize(out); ++row)
            std::copy_n(&step.targets[row * all_ + own_.begin], size(), &out[row * size()]);
    }

    /// Where this microbatch's losses start among those of the replica.
    float* own_losses(const Frame& frame) const { return frame.data(losses_) + own_.begin; }

private:
    Index all_;
    Range own_;
    TensorId losses_{};
};

/// `Formula` is one of those in backend/loss_formulas.hpp.
template <class Formula>
class BuiltInLoss final : public LossOp {
public:
    /// `kind` has whatever the formula needs besides its arrays.
    BuiltInLoss(StepSchedule& schedule, TreeShape tree, Formula kind = {})
        : schedule_(schedule), tree_(tree), kind_(kind) {}

    void forward(TensorId outputs) override {
        targets_ = add_targets();
        sums_ = fold_over_neurons(schedule_, {outputs, targets_}, tree_,
                                  [=, this](Frame& frame) { return formula(frame, outputs); });
        schedule_.compute({}, {outputs, targets_, sums_}, [=, this](Frame& frame) {
            frame.backend.map({1, columns_.size(),
                               SampleLosses<Formula>{formula(frame, outputs), sums(frame),
                                                     columns_.own_losses(frame)}});
        });
    }

    void backward(TensorId outputs, TensorId gradient) override {
        schedule_.compute({}, {outputs, targets_, sums_, gradient}, [=, this](Frame& frame) {
            const LossGradient<Formula> slopes{formula(frame, outputs), sums(frame),
                                               frame.data(gradient), &frame.numbers()->divisor};
            frame.backend.map({own_.size(), columns_.size(), slopes});
        });
    }

private:
    using State = typename Formula::State;

    /// Only cross entropy reads labels as they are. The other losses get them as ones and zeros.
    TensorId add_targets() {
        const Index rows = schedule_.goal.labels ? 1 : own_.size();
        const TensorId fed = schedule_.feed(rows * columns_.size(),
                                            [this](const StepData& step, std::span<float> out) {
                                                columns_.copy_targets(step, out);
                                            });
        if (!schedule_.goal.labels || std::is_same_v<Formula, LabelCrossEntropy>) return fed;
        const TensorId targets = schedule_.scratch(own_.size() * columns_.size());
        schedule_.compute({}, {fed, targets}, [=, this](Frame& frame) {
            frame.backend.map(
                {own_.size(), columns_.size(),
                 OneHot{frame.data(fed), frame.data(targets), columns_.size(), own_.begin}});
        });
        return targets;
    }

    const State* sums(const Frame& frame) const {
        return reinterpret_cast<const State*>(frame.data(sums_));
    }

    Formula formula(const Frame& frame, TensorId outputs) const {
        Formula whole = kind_;
        static_cast<LossArrays&>(whole) = {
            frame.data(outputs), frame.data(targets_), columns_.size(), own_.begin,
            static_cast<float>(tree_.elements({0, tree_.items->ranks()}).size())};
        if constexpr (requires { whole.mix; }) whole.mix.weights = frame.data(class_weights_);
        return whole;
    }

    StepSchedule& schedule_;
    LossColumns columns_{schedule_};
    TreeShape tree_;
    Formula kind_;
    Range own_ = tree_.elements({schedule_.rank, schedule_.rank + 1});
    TensorId class_weights_ = schedule_.constants(schedule_.goal.loss_settings.class_weights);
    TensorId targets_{};
    TensorId sums_{};
};

/// A program's own loss works in host memory, and sends its own messages.
class OwnLoss final : public LossOp {
public:
    OwnLoss(StepSchedule& schedule, TreeShape tree) : schedule_(schedule), tree_(tree) {
        schedule.computes_on_host = true;
    }

    void forward(TensorId outputs) override {
        schedule_.compute({}, {outputs}, [=, this](Frame& frame) {
            for (std::vector<float>* values : {&outputs_, &targets_, &gradient_})
                values->resize(frame[outputs].size());
            std::vector<float> losses(columns_.size());
            columns_.copy_targets(frame.step(), targets_);
            frame.backend.download(frame.data(outputs), outputs_);
            const StandardFloatMode mode;
            frame.step().own_loss->evaluate(
                {frame.tree(tree_), columns_.size(), outputs_, targets_}, losses, gradient_);
            frame.backend.upload(losses, columns_.own_losses(frame));
        });
    }

    void backward(TensorId /*outputs*/, TensorId gradient) override {
        schedule_.compute({}, {gradient}, [=, this](Frame& frame) {
            for (float& value : gradient_) value /= frame.step().divisor;
            frame.backend.upload(gradient_, frame.data(gradient));
        });
    }

private:
    StepSchedule& schedule_;
    LossColumns columns_{schedule_};
    TreeShape tree_;
    std::vector<float> outputs_;
    std::vector<float> targets_;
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

std::unique_ptr<LossOp> make_loss_op(StepSchedule& schedule, TreeShape tree) {
    const LossSettings& settings = schedule.goal.loss_settings;
    const auto mix_of = [smoothing = settings.label_smoothing](Index classes) {
        return TargetMix{nullptr, 1 - smoothing, smoothing / static_cast<float>(classes)};
    };
    const auto built_in = [&]<class Formula>(Formula formula) -> std::unique_ptr<LossOp> {
        return std::make_unique<BuiltInLoss<Formula>>(schedule, tree, formula);
    };
    const Shape shape = schedule.loss().input().reads.shape;
    if (schedule.goal.per_pixel) {
        const Split& bands = schedule.loss().bands;
        tree = {&bands, shape.columns, shape.columns};  // a leaf is one row of pixels
        return built_in(PixelCrossEntropy{{},
                                          shape.channels,
                                          bands.of(schedule.rank).size() * shape.columns,
                                          mix_of(shape.channels)});
    }
    switch (schedule.goal.loss) {
        case LossKind::custom: return std::make_unique<OwnLoss>(schedule, tree);
        case LossKind::mse: return built_in(MeanSquare{});
        case LossKind::l1_lmax: return built_in(MeanPlusMax{});
        case LossKind::l1: return built_in(Huber{});
        case LossKind::huber:
            return built_in(Huber{{}, settings.huber_delta, settings.huber_delta});
        case LossKind::bce:
            return built_in(BinaryCrossEntropy{{}, mix_of(2), settings.of_probabilities});
        case LossKind::cross_entropy: break;
    }
    return schedule.goal.labels ? built_in(LabelCrossEntropy{{}, mix_of(shape.size())})
                                : built_in(CrossEntropy{{}, mix_of(shape.size())});
}

std::vector<Index> predicted_classes(const LossBatch& batch) {
    std::vector<Index> classes;
    for (const Located<float>& best : reduce_outputs(batch, ArgMax()))
        classes.push_back(best.index);
    return classes;
}

std::vector<Index> largest_of_each(std::span<const float> outputs, Index classes) {
    const Index count = std::ssize(outputs) / classes;
    const ArgMax op;
    std::vector<Index> found(count);
    for (Index i = 0; i < count; ++i) {
        auto best = op.lift(outputs[i], 0);
        for (Index c = 1; c < classes; ++c) best = op(best, op.lift(outputs[c * count + i], c));
        found[i] = best.index;
    }
    return found;
}

void softmax(const LossBatch& batch, std::span<float> probabilities) {
    // The softmax is the gradient of log-sum-exp.
    const LogSumExp op;
    const auto sums = reduce_outputs(batch, op);
    for (Index i = 0; i < std::ssize(probabilities); ++i)
        probabilities[i] = op.post(batch.outputs[i], {}, op.pre(sums[i % batch.samples], 1.0F));
}

}  // namespace ganglion
