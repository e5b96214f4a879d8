#include "backend/openmp/dense_sparse.hpp"

#include "backend/openmp/dense_weights.hpp"
#include "backend/openmp/sparse_product.hpp"

namespace ganglion {
namespace {

/// The neurons of one of the panels into which a SparseProduct cuts some.
Range neurons_in(Index panel, Range all) {
    return intersect(Range{0, Panels::widest}.shifted(all.begin + panel * Panels::widest), all);
}

/// Of an array [feature][sample].
Patch patch_of(Range features, Range samples, Index all_samples) {
    return {features.begin * all_samples + samples.begin, samples.size(), features.size(),
            all_samples};
}

/// Runs a product whose rows are samples. It writes `out`, in which features(panel) are its
/// columns.
template <class Features>
void run_for_samples(const SparseDense& dense, SparseProduct& product, float* out,
                     Features features, Followers& followers) {
    product.prefetch = [&](Index panel, Range samples, Prefetcher& prefetcher) {
        const Patch patch = patch_of(features(panel), samples, product.rows);
        prefetcher.add(out, patch);
        followers.prefetch(prefetcher, patch);
    };
    product.finish = [&](const SparseProduct::Sums& sums) {
        const Patch patch = patch_of(features(sums.panel), sums.rows, product.rows);
        // A cache line of samples at a time is read from the second cache only once.
        for (Index first = 0; first < patch.floats; first += 16)
            dense.kernels.transpose(sums.first + first * sums.pitch, sums.pitch,
                                    out + patch.first + first, patch.distance,
                                    std::min<Index>(16, patch.floats - first), patch.runs);
        followers.take(patch);
    };
    product.run(dense.kernels, dense.team, dense.shared);
}

}  // namespace

double share_of_zeros(const float* values, Index count) {
    constexpr int looks = 128;
    // Multiples of the golden ratio fall evenly on the features and on the samples.
    constexpr double step = 0.6180339887498949;
    int zeros = 0;
    double place = 0;
    for (int look = 0; look < looks; ++look, place += place + step < 1 ? step : step - 1)
        zeros += values[static_cast<Index>(place * static_cast<double>(count))] == 0 ? 1 : 0;
    return static_cast<double>(zeros) / looks;
}

void SparseDense::forward(const DenseForward& task, Followers& followers) const {
    const Panels panels(task.shape);
    const auto neurons = [&](Index panel) { return neurons_in(panel, {0, task.shape.rows}); };
    SparseProduct product{.rows = task.samples,
                          .row_unit = 16,
                          .terms = task.shape.columns,
                          .leaf = task.input_grain,
                          .panels = divide_up(task.shape.rows, Panels::widest),
                          .sparse = {task.input, true},
                          .other = {task.weights, true},
                          .bias = std::span(task.bias.get(), task.shape.rows),
                          .rectifies = task.activation == Activation::relu};
    product.locate = [&](Index panel, Range inputs) {
        const Index stored = inputs.begin / panels.width;
        return Patch{panels.offset(stored, neurons(panel).begin) + inputs.begin % panels.width,
                     intersect(inputs, panels.columns(stored)).size(), neurons(panel).size(),
                     panels.width};
    };
    run_for_samples(*this, product, task.output, neurons, followers);
}

void SparseDense::input_gradient(const DenseBackward& task, Followers& followers) const {
    const Panels panels(task.shape);
    const auto inputs = [&](Index panel) { return panels.columns(panel); };
    SparseProduct product{.rows = task.samples,
                          .row_unit = 16,
                          .terms = task.rows.size(),
                          .leaf = task.grain,
                          .panels = panels.count,
                          .sparse = {task.delta + task.rows.begin * task.samples, true},
                          .other = {task.weights.value, false}};
    product.locate = [&](Index panel, Range neurons) {
        return Patch{panels.offset(panel, task.rows.begin + neurons.begin), inputs(panel).size(),
                     neurons.size(), panels.width};
    };
    run_for_samples(*this, product, task.input_gradient, inputs, followers);
}

void SparseDense::weights_skipping_delta(const DenseBackward& task) const {
    const Panels panels(task.shape);
    const Range neurons = task.weight_rows();
    const auto update_of = [&](Index panel, Range rows) {
        return PanelUpdate(task, kernels, panel, rows.shifted(neurons.begin));
    };
    SparseProduct product{.rows = neurons.size(),
                          .row_unit = 16,
                          .terms = task.samples,
                          .leaf = task.sample_grain,
                          .panels = panels.count,
                          .sparse = {task.delta + neurons.begin * task.samples, false},
                          .other = {task.input, true}};
    product.locate = [&](Index panel, Range samples) {
        return patch_of(panels.columns(panel), samples, task.samples);
    };
    product.prefetch = [&](Index panel, Range rows, Prefetcher& prefetcher) {
        update_of(panel, rows).prefetch(prefetcher);
    };
    product.finish = [&](const SparseProduct::Sums& sums) {
        // So many rows stay in the first cache from the copy to the update.
        constexpr Index together = 16;
        for (Index first = 0; first < sums.rows.size(); first += together) {
            const Range rows =
                intersect(Range{0, together}.shifted(sums.rows.begin + first), sums.rows);
            PanelUpdate update = update_of(sums.panel, rows);
            kernels.pack_rows(sums.first + first * sums.pitch, sums.pitch,
                              update.gradient(sums.spare), panels.width, rows.size(),
                              PanelUpdate::columns(panels, sums.panel));
            update.finish();
        }
    };
    product.run(kernels, team, shared);
}

void SparseDense::weights_skipping_input(const DenseBackward& task) const {
    const Panels panels(task.shape);
    const auto neurons = [&](Index panel) { return neurons_in(panel, task.weight_rows()); };
    // Calls body(update, its inputs) for each panel of weights that has some of the inputs.
    const auto for_each_update = [&](Index panel, Range inputs, auto body) {
        for (Index stored = inputs.begin / panels.width; stored * panels.width < inputs.end;
             ++stored)
            body(PanelUpdate(task, kernels, stored, neurons(panel)), panels.columns(stored));
    };
    SparseProduct product{.rows = task.shape.columns,
                          .row_unit = panels.width,
                          .terms = task.samples,
                          .leaf = task.sample_grain,
                          .panels = divide_up(task.weight_rows().size(), Panels::widest),
                          .sparse = {task.input, false},
                          .other = {task.delta, true}};
    product.locate = [&](Index panel, Range samples) {
        return patch_of(neurons(panel), samples, task.samples);
    };
    product.prefetch = [&](Index panel, Range inputs, Prefetcher& prefetcher) {
        for_each_update(panel, inputs,
                        [&](PanelUpdate update, Range) { update.prefetch(prefetcher); });
    };
    product.finish = [&](const SparseProduct::Sums& sums) {
        for_each_update(sums.panel, sums.rows, [&](PanelUpdate update, Range inputs) {
            kernels.transpose(sums.first + (inputs.begin - sums.rows.begin) * sums.pitch,
                              sums.pitch, update.gradient(sums.spare), panels.width, inputs.size(),
                              neurons(sums.panel).size());
            update.finish();
        });
    };
    product.run(kernels, team, shared);
}

}  // namespace ganglion
