#include "train/objective.hpp"

#include <cmath>
#include <numeric>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "comm/activity.hpp"
#include "data/array.hpp"
#include "data/checks.hpp"
#include "layers/losses.hpp"

namespace ganglion {

Objective::Objective(Engine& engine, LossKind kind, std::unique_ptr<Loss> loss)
    : engine_(engine),
      kind_(kind),
      criterion_(make_criterion(*engine.backend, engine.loss_tree, kind, std::move(loss))),
      over_replicas_(engine.replicas, 1) {}

bool Objective::has_classes(const Dataset& data) const {
    return ganglion::has_classes(data, engine_.loss_tree.size(), kind_);
}

void Objective::check(const Dataset& data) const {
    engine_.ranks.agree([&] {
        check_inputs(data, engine_.model.model.input);
        check_targets(data, engine_.loss_tree.size(), kind_);
    });
}

const Tensor& Objective::forward(const Dataset& data, std::span<const Index> samples,
                                 const Pass& pass, Share share) {
    const auto read = [&](Index slot, Range features, float* out) {
        // Shuffled rows are in no cache.
        if (slot + 2 < std::ssize(samples))
            data.input_array().prefetch(data.row(samples[slot + 2]), features);
        data.read_inputs(samples[slot], features, out);
    };
    engine_.feed(std::ssize(samples), std::ref(read), share);
    return engine_.forward(pass);
}

LossBatch Objective::on_host(const Tensor& outputs) {
    outputs_.resize(outputs.size());
    engine_.backend->download(outputs.data(), outputs_);
    return {engine_.loss_tree, outputs.samples(), outputs_, {}};
}

LossBatch Objective::outputs(const Dataset& data, std::span<const Index> samples) {
    return on_host(forward(data, samples, {}, {std::ssize(samples)}));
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
                                         const Tensor& outputs) {
    read_targets(data, samples);
    losses_.resize(samples.size());
    criterion_->forward(outputs, targets_, losses_);
    return losses_;
}

float Objective::descend(const Dataset& data, std::span<const Index> samples, const Pass& pass,
                         bool keep_gradients) {
    const Activity activity("the loss");
    const Index batch = std::ssize(samples);
    const Range own =
        replica_share(batch, pass.sample_grain, engine_.replicas.size(), engine_.replicas.rank());
    samples = samples.subspan(own.begin, std::max<Index>(own.size(), 1));
    const std::span<const float> each =
        losses(data, samples, forward(data, samples, pass, {batch, own.begin, own.empty()}));
    const auto own_sum = [&](Index, Index) {
        return ordered_sum(own.size(), pass.sample_grain,
                           [&](float sum, Index i) { return sum + each[i]; });
    };
    const float loss =
        over_replicas_.reduce<float>(1, own_sum, std::plus<>())[0] / static_cast<float>(batch);
    if (!std::isfinite(loss)) {
        throw on_all_ranks(RunError(fmt::format(
            "the loss is {} at step {}; try a lower train.lr, or scale the data",
            std::isnan(loss) ? "NaN (not finite)" : "infinite (not finite)", pass.step)));
    }
    engine_.backward(*criterion_, pass, keep_gradients);
    return loss;
}

bool Objective::for_each_batch(const Dataset& data, Index least_batch,
                               const std::function<bool(std::span<const Index>)>& body) const {
    // No result depends on the batch size here, so it is what fills the kernels without taking
    // more than a few tens of MiB.
    Index features = engine_.model.model.input.size();
    for (const GraphNode& layer : engine_.model.layers) features += layer.output.size();
    const Index batch = std::max(
        least_batch, std::clamp<Index>((1 << 21) / features, 1, 256) * engine_.replicas.size());
    std::vector<Index> samples;
    for (Index first = 0; first < data.size(); first += batch) {
        samples.resize(std::min(batch, data.size() - first));
        std::iota(samples.begin(), samples.end(), first);
        if (!body(samples)) return false;
    }
    return true;
}

Index Objective::score_some(const Dataset& data, std::span<const Index> samples) {
    const Tensor& outputs = forward(data, samples, {}, {std::ssize(samples)});
    losses(data, samples, outputs);
    if (!has_classes(data)) return 0;
    const std::vector<Index> classes = predicted_classes(on_host(outputs));
    Index right = 0;
    for (std::size_t slot = 0; slot < samples.size(); ++slot) {
        data.read_targets(samples[slot], {0, 1}, row_.data());
        right += static_cast<Index>(row_[0]) == classes[slot] ? 1 : 0;
    }
    return right;
}

std::optional<Score> Objective::score(const Dataset& data, Index least_batch,
                                      const std::function<bool()>& interrupted) {
    const Activity activity("the evaluation");
    std::vector<float> all;
    Index right = 0;
    const bool whole = for_each_batch(data, least_batch, [&](std::span<const Index> samples) {
        if (interrupted()) return false;
        // Each replica scores some of the batch. Adding zeros to the losses' bits joins them.
        const Range own =
            even_part(std::ssize(samples), engine_.replicas.size(), engine_.replicas.rank());
        std::vector<std::uint64_t> bits(samples.size());
        if (!own.empty()) right += score_some(data, samples.subspan(own.begin, own.size()));
        for (Index i = 0; i < own.size(); ++i)
            bits[own.begin + i] = std::bit_cast<std::uint32_t>(losses_[i]);
        engine_.replicas.sum(bits);
        for (const std::uint64_t each : bits)
            all.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(each)));
        return true;
    });
    if (!whole) return {};
    right = engine_.replicas.sum(right);
    const auto count = static_cast<double>(data.size());
    Score result{ordered_sum<double>(data.size(), input_leaf,
                                     [&](double sum, Index i) { return sum + all[i]; }) /
                 count};
    if (has_classes(data)) result.accuracy = static_cast<double>(right) / count;
    return result;
}

}  // namespace ganglion
