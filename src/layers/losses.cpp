#include "layers/losses.hpp"

#include <ganglion/math.hpp>

namespace ganglion {
namespace {

/// Calls body(position in the arrays, sample).
template <class Body>
void for_each_output(const LossBatch& batch, Body body) {
    for (Index first = 0; first < std::ssize(batch.outputs); first += batch.samples) {
        for (Index sample = 0; sample < batch.samples; ++sample) body(first + sample, sample);
    }
}

/// Reduces term(position in the arrays, sample) over all outputs, for each sample.
template <class Value, class Term, class Combine>
void reduce_outputs(const LossBatch& batch, std::vector<Value>& result, Term term,
                    Combine combine) {
    const auto sums = batch.tree.reduce<Value>(
        batch.samples,
        [&](Index output, Index sample) { return term(batch.at(output, sample), sample); },
        combine);
    result.assign(sums.begin(), sums.end());
}

/// Writes exp(output - the sample's largest output), which cannot overflow.
void shifted_exponentials(const LossBatch& batch, std::vector<float>& largest,
                          std::span<float> exponentials) {
    reduce_outputs(
        batch, largest, [&](Index at, Index) { return batch.outputs[at]; },
        [](float a, float b) { return b > a || b != b ? b : a; });
    for_each_output(batch, [&](Index at, Index sample) {
        exponentials[at] = batch.outputs[at] - largest[sample];
    });
    for (float& value : exponentials) value = math::exp(value);
}

/// -sum(target * log softmax(output)).
class CrossEntropy final : public Loss {
public:
    void evaluate(const LossBatch& batch, std::span<float> losses,
                  std::span<float> gradient) override {
        shifted_exponentials(batch, largest_, gradient);
        const auto term = [&](Index at, Index sample) {
            const float target = batch.targets[at];
            const float weighted = target * (batch.outputs[at] - largest_[sample]);
            return Sums{gradient[at], target, target == 0 ? 0.0F : weighted};
        };
        reduce_outputs(batch, sums_, term, [](const Sums& a, const Sums& b) {
            return Sums{a.exponential + b.exponential, a.target + b.target, a.logit + b.logit};
        });
        factors_.resize(batch.samples);
        for (Index sample = 0; sample < batch.samples; ++sample) {
            const Sums& sums = sums_[sample];
            losses[sample] = sums.target * math::log(sums.exponential) - sums.logit;
            factors_[sample] = sums.target / sums.exponential;
        }
        for_each_output(batch, [&](Index at, Index sample) {
            gradient[at] = gradient[at] * factors_[sample] - batch.targets[at];
        });
    }

private:
    struct Sums {
        float exponential;
        float target;
        float logit;
    };

    std::vector<float> largest_;
    std::vector<Sums> sums_;
    std::vector<float> factors_;
};

/// mean((output - target)^2).
class MeanSquare final : public Loss {
public:
    void evaluate(const LossBatch& batch, std::span<float> losses,
                  std::span<float> gradient) override {
        const auto size = static_cast<float>(batch.tree.size());
        for_each_output(
            batch, [&](Index at, Index) { gradient[at] = batch.outputs[at] - batch.targets[at]; });
        reduce_outputs(
            batch, sums_, [&](Index at, Index) { return gradient[at] * gradient[at]; },
            std::plus<>());
        for (Index sample = 0; sample < batch.samples; ++sample)
            losses[sample] = sums_[sample] / size;
        for (float& value : gradient) value = 2 * value / size;
    }

private:
    std::vector<float> sums_;
};

}  // namespace

std::unique_ptr<Loss> make_loss(LossKind kind) {
    if (kind == LossKind::mse) return std::make_unique<MeanSquare>();
    return std::make_unique<CrossEntropy>();
}

std::vector<Index> predicted_classes(const LossBatch& batch) {
    struct Best {
        float value;
        Index index;
    };
    std::vector<Best> best;
    reduce_outputs(
        batch, best,
        [&](Index at, Index) {
            return Best{batch.outputs[at], batch.first + at / batch.samples};
        },
        [](const Best& a, const Best& b) {
            return b.value > a.value || (b.value != b.value && a.value == a.value) ? b : a;
        });
    std::vector<Index> classes;
    classes.reserve(best.size());
    for (const Best& each : best) classes.push_back(each.index);
    return classes;
}

void softmax(const LossBatch& batch, std::span<float> probabilities) {
    std::vector<float> sums;
    shifted_exponentials(batch, sums, probabilities);
    reduce_outputs(
        batch, sums, [&](Index at, Index) { return probabilities[at]; }, std::plus<>());
    for_each_output(batch, [&](Index at, Index sample) { probabilities[at] /= sums[sample]; });
}

}  // namespace ganglion
