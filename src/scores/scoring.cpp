#include "scores/scoring.hpp"

#include <numeric>

#include <ganglion/math.hpp>

#include "comm/activity.hpp"
#include "comm/merge.hpp"
#include "data/array.hpp"
#include "data/examples.hpp"
#include "data/scaling.hpp"
#include "layers/losses.hpp"
#include "scores/tally.hpp"

namespace ganglion {
namespace {

/// What is compared with the targets, besides their loss.
enum class Prediction {
    nothing,      ///< the targets are probabilities
    top_class,    ///< of a sample or a position
    pixel_class,  ///< the top class of each pixel
    yes_or_no,    ///< for each output, under bce
    value
};

Prediction prediction_for(const ModelInterface& model, const Dataset& data) {
    const TargetKind kind = target_kind(data, model);
    if (kind == TargetKind::classes) return Prediction::top_class;
    if (kind == TargetKind::pixel_classes) return Prediction::pixel_class;
    if (model.loss == LossKind::bce) return Prediction::yes_or_no;
    return model.has_logits() ? Prediction::nothing : Prediction::value;
}

bool has_perplexity(const ModelInterface& model) {
    return model.output_positions > 0 && model.loss == LossKind::cross_entropy;
}

bool has_iou(const ModelInterface& model, Prediction prediction) {
    return prediction == Prediction::pixel_class ||
           (prediction == Prediction::yes_or_no && model.output.image);
}

class Scorer {
public:
    Scorer(Evaluator& evaluator, const Dataset& data) : evaluator_(evaluator), data_(data) {
        if (prediction_ == Prediction::value) {
            values_.emplace(model_.output.size(), own_outputs_);
        } else if (prediction_ != Prediction::nothing) {
            classes_.emplace(prediction_ == Prediction::yes_or_no     ? 2
                             : prediction_ == Prediction::pixel_class ? model_.output.channels
                                                                      : model_.output.size());
        }
    }

    /// Each replica runs some of the batch.
    void add(std::span<const Index> batch) {
        const Communicator& replicas = engine_.groups().counterparts;
        const Range own = even_part(std::ssize(batch), replicas.size(), replicas.rank());
        const Index columns = std::ssize(batch) * each_;
        std::vector<float> losses(columns);
        std::vector<float> outputs(values_ ? own_outputs_.size() * columns : 0);
        if (!own.empty()) {
            const std::span<const Index> samples = batch.subspan(own.begin, own.size());
            const LossData& loss = evaluator_.run_loss(data_, samples);
            const std::vector<float> own_losses = engine_.sample_losses();
            const Index length = std::ssize(own_losses) / own.size();
            for (Index slot = 0; slot < own.size(); ++slot)
                std::copy_n(&own_losses[slot * length], length,
                            &losses[(own.begin + slot) * each_]);
            if (classes_) count_classes(samples, loss.targets);
            const std::vector<float> found =
                values_ ? engine_.final_outputs() : std::vector<float>();
            for (Index row = 0, width = own.size() * each_; row * width < std::ssize(found); ++row)
                std::copy_n(&found[row * width], width,
                            &outputs[row * columns + own.begin * each_]);
        }
        merge_disjoint(replicas, losses);
        for (Index slot = 0; slot < std::ssize(batch); ++slot) {
            const Index length =
                examples_ != nullptr ? examples_->length(data_.row(batch[slot])) : each_;
            std::copy_n(&losses[slot * each_], length, std::back_inserter(losses_));
        }
        merge_disjoint(replicas, outputs);
        if (!outputs.empty()) add_values(batch, outputs);
    }

    Score finish() {
        std::vector<Index> samples(data_.size());
        std::iota(samples.begin(), samples.end(), 0);
        const auto sum =
            ordered_sum<double>(std::ssize(losses_), input_leaf,
                                [&](double so_far, Index i) { return so_far + losses_[i]; });
        Score score = brief_score(model_, sum / evaluator_.divisor(data_, samples), std::nan(""));
        score.samples = data_.size();
        if (values_) values_->report(engine_.groups().stage, score);
        if (!classes_) return score;
        if (prediction_ != Prediction::top_class) classes_->join(engine_.groups().stage);
        classes_->join(engine_.groups().counterparts);
        classes_->report_accuracy(score);
        if (!has_perplexity(model_)) classes_->report_classes(score, has_iou(model_, prediction_));
        return score;
    }

private:
    /// All ranks of a stage count the same top classes, but each has its own pixels or outputs.
    void count_classes(std::span<const Index> samples, const std::vector<float>& targets) {
        const auto count = [&](const std::vector<float>& truths, const std::vector<Index>& found) {
            for (std::size_t i = 0; i < found.size(); ++i)
                classes_->add(static_cast<Index>(truths[i]), found[i]);
        };
        if (prediction_ == Prediction::top_class)
            return count(examples_ != nullptr ? targets : evaluator_.labels_of(data_, samples),
                         predicted_classes(evaluator_.latest_outputs()));
        const std::vector<float> outputs = engine_.final_outputs();
        if (prediction_ == Prediction::pixel_class)
            return count(targets, largest_of_each(outputs, model_.output.channels));
        for (std::size_t i = 0; i < outputs.size(); ++i)
            classes_->add(targets[i] > 0.5F ? 1 : 0, outputs[i] > evaluator_.threshold() ? 1 : 0);
    }

    /// `outputs` are [this rank's outputs][the batch's columns].
    void add_values(std::span<const Index> batch, const std::vector<float>& outputs) {
        const TargetScaling& scaling = data_.target_array().about().target_scaling;
        const Array& unscaled =
            scaling.mean.empty() ? data_.target_array() : data_.target_array().digested();
        const Index size = model_.output.size();
        const Index columns = std::ssize(batch) * each_;
        std::vector<double> truths(own_outputs_.size());
        for (Index column = 0; column < columns; ++column) {
            unscaled.read(data_.row(batch[column / each_]),
                          own_outputs_.shifted(column % each_ * size), truths.data());
            for (Index i = 0; i < own_outputs_.size(); ++i) {
                const Index target = own_outputs_.begin + i;
                values_->add(target, truths[i],
                             in_target_units(scaling, target, size, outputs[i * columns + column]));
            }
        }
    }

    Evaluator& evaluator_;
    const Dataset& data_;
    const Examples* examples_ = has_next_tokens(data_) ? examples_of(data_) : nullptr;
    Engine& engine_ = evaluator_.engine();
    const ModelInterface& model_ = evaluator_.model();
    Prediction prediction_ = prediction_for(model_, data_);
    Index each_ = model_.columns_per_sample();
    Range own_outputs_ = evaluator_.own_targets(TargetKind::values);
    std::vector<float> losses_;
    std::optional<ClassTally> classes_;
    std::optional<ValueTally> values_;
};

}  // namespace

std::optional<Score> score(Evaluator& evaluator, const Dataset& data, Index least_batch,
                           const std::function<bool()>& interrupted) {
    const Activity activity("the evaluation");
    Scorer scorer(evaluator, data);
    const bool whole =
        evaluator.for_each_batch(data, least_batch, [&](std::span<const Index> batch) {
            if (interrupted()) return false;
            scorer.add(batch);
            return true;
        });
    return whole ? std::optional(scorer.finish()) : std::nullopt;
}

Score brief_score(const ModelInterface& model, double loss, double accuracy) {
    Score score{loss};
    if (!std::isnan(accuracy)) score.accuracy = accuracy;
    if (has_perplexity(model) && model.outputs.empty()) score.perplexity = math::exp(loss);
    return score;
}

std::vector<Monitor> available_monitors(const ModelInterface& model, const Dataset& data) {
    using enum Monitor;
    const Prediction prediction = prediction_for(model, data);
    if (prediction == Prediction::value) return {loss, mae, rmse, r2};
    std::vector<Monitor> list{loss};
    if (has_perplexity(model) && model.outputs.empty()) list.push_back(perplexity);
    if (prediction == Prediction::nothing) return list;
    list.push_back(accuracy);
    if (has_perplexity(model)) return list;
    for (const Monitor each : {precision, recall, f1}) list.push_back(each);
    if (has_iou(model, prediction)) list.push_back(iou);
    return list;
}

}  // namespace ganglion
