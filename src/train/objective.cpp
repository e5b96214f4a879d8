#include "train/objective.hpp"

#include <numeric>

#include "data/array.hpp"
#include "data/checks.hpp"
#include "layers/losses.hpp"

namespace ganglion {

Objective::Objective(Engine& engine, LossKind kind, std::unique_ptr<Loss> loss)
    : engine_(engine), kind_(kind), loss_(loss ? std::move(loss) : make_loss(kind)) {}

bool Objective::has_classes(const Dataset& data) const {
    return ganglion::has_classes(data, engine_.loss_tree.size(), kind_);
}

void Objective::check(const Dataset& data) const {
    engine_.ranks.agree([&] {
        check_inputs(data, engine_.model.model.input);
        check_targets(data, engine_.loss_tree.size(), kind_);
    });
}

LossBatch Objective::forward(const Dataset& data, std::span<const Index> samples,
                             const Pass& pass) {
    const auto read = [&](Index slot, Range features, float* out) {
        // Shuffled rows are in no cache.
        if (slot + 2 < std::ssize(samples))
            data.input_array().prefetch(data.row(samples[slot + 2]), features);
        data.read_inputs(samples[slot], features, out);
    };
    engine_.feed(std::ssize(samples), std::ref(read));
    return {engine_.loss_tree, std::ssize(samples), engine_.forward(pass), {}};
}

void Objective::read_targets(const Dataset& data, std::span<const Index> samples) {
    const Range own = engine_.loss_tree.elements();
    const Index count = std::ssize(samples);
    const bool classes = has_classes(data);
    targets_.assign(own.size() * count, 0);
    row_.resize(std::max<Index>(own.size(), 1));
    for (Index slot = 0; slot < count; ++slot) {
        data.read_targets(samples[slot], classes ? Range{0, 1} : own, row_.data());
        if (!classes) {
            for (Index i = 0; i < own.size(); ++i) targets_[i * count + slot] = row_[i];
        } else if (const auto label = static_cast<Index>(row_[0]); own.contains(label)) {
            targets_[(label - own.begin) * count + slot] = 1;
        }
    }
}

std::span<const float> Objective::losses(const Dataset& data, std::span<const Index> samples,
                                         const LossBatch& outputs) {
    read_targets(data, samples);
    losses_.resize(samples.size());
    gradient_.resize(targets_.size());
    loss_->evaluate({outputs.tree, outputs.samples, outputs.outputs, targets_}, losses_, gradient_);
    return losses_;
}

bool Objective::for_each_batch(const Dataset& data, Index least_batch,
                               const std::function<bool(std::span<const Index>)>& body) const {
    // No result depends on the batch size here, so it is what fills the kernels without taking
    // more than a few tens of MiB.
    Index features = engine_.model.model.input.size();
    for (const ResolvedLayer& layer : engine_.model.layers) features += layer.output.size();
    const Index batch = std::max(least_batch, std::clamp<Index>((1 << 21) / features, 1, 256));
    std::vector<Index> samples;
    for (Index first = 0; first < data.size(); first += batch) {
        samples.resize(std::min(batch, data.size() - first));
        std::iota(samples.begin(), samples.end(), first);
        if (!body(samples)) return false;
    }
    return true;
}

std::optional<Score> Objective::score(const Dataset& data, Index least_batch,
                                      const std::function<bool()>& interrupted) {
    std::vector<float> all;
    Index right = 0;
    const bool whole = for_each_batch(data, least_batch, [&](std::span<const Index> samples) {
        if (interrupted()) return false;
        const LossBatch outputs = forward(data, samples, {});
        for (const float loss : losses(data, samples, outputs)) all.push_back(loss);
        if (!has_classes(data)) return true;
        const std::vector<Index> classes = predicted_classes(outputs);
        for (std::size_t slot = 0; slot < samples.size(); ++slot) {
            data.read_targets(samples[slot], {0, 1}, row_.data());
            right += static_cast<Index>(row_[0]) == classes[slot] ? 1 : 0;
        }
        return true;
    });
    if (!whole) return {};
    const auto count = static_cast<double>(data.size());
    Score result{ordered_sum<double>(data.size(), input_leaf,
                                     [&](double sum, Index i) { return sum + all[i]; }) /
                 count};
    if (has_classes(data)) result.accuracy = static_cast<double>(right) / count;
    return result;
}

}  // namespace ganglion
