#include <numeric>

#include "backend/openmp/dense_sparse.hpp"
#include "backend/openmp/dense_weights.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/wide_product.hpp"

namespace ganglion {
namespace {

/// Past this batch, the unfinished sums of a panel's input gradient no longer stay in the cache,
/// which costs more than a second pass over the weights.
constexpr Index largest_for_one_pass = 96;

/// The backward pass over one panel, vectorised over inputs. Each chunk of weights is used for the
/// input gradient and then updated while it is in the cache, so each is read from memory once.
class PanelBackward {
public:
    PanelBackward(const DenseBackward& task, const Kernels& kernels, Index panel, Scratch& scratch)
        : task_(task),
          kernels_(kernels),
          panels_(task.shape),
          panel_(panel),
          strips_(kernels, PanelUpdate::columns(panels_, panel)),
          chunk_(chunk_rows(task)),
          chunks_(divide_up(task.rows.size(), chunk_)),
          inputs_(scratch.floats(((2 + stack_levels(chunks_)) * task.samples + update_rows) *
                                 Panels::widest)),
          input_gradient_(inputs_ + task.samples * Panels::widest),
          spare_(input_gradient_ + task.samples * Panels::widest),
          by_sample_(scratch.offsets(task.samples + chunk_)),
          by_neuron_(by_sample_ + task.samples),
          input_tiler_(kernels, chunks_, task.samples * Panels::widest,
                       spare_ + update_rows * Panels::widest),
          weight_tiler_(kernels) {
        std::iota(by_sample_, by_neuron_, 0);
        for (Index row = 0; row < chunk_; ++row) by_neuron_[row] = row * task.samples;
        if (task.weight_rows().empty()) return;
        if (!has_few_terms()) {
            pack_inputs(task, kernels, panel, {0, task.samples}, inputs_);
            return;
        }
        const Range inputs = panels_.columns(panel);
        std::fill_n(inputs_, task.samples * panels_.width, 0.0F);
        kernels.transpose(task.input + inputs.begin * task.samples, task.samples, inputs_,
                          panels_.width, inputs.size(), task.samples);
    }

    void run(Followers& followers) {
        for (Index chunk = 0; chunk < chunks_; ++chunk) {
            const Range rows =
                intersect(Range{0, chunk_}.shifted(task_.rows.begin + chunk * chunk_), task_.rows);
            if (task_.input_gradient != nullptr) add_to_input_gradient(chunk, rows);
            const Range changed = intersect(rows, task_.weight_rows());
            for (Index first = changed.begin; first < changed.end; first += update_rows)
                change_weights({first, std::min(first + update_rows, changed.end)});
        }
        if (task_.input_gradient == nullptr) return;
        const Range inputs = panels_.columns(panel_);
        kernels_.transpose(input_gradient_, panels_.width,
                           task_.input_gradient + inputs.begin * task_.samples, task_.samples,
                           task_.samples, inputs.size());
        followers.take({inputs.begin * task_.samples, inputs.size() * task_.samples});
    }

private:
    /// The neurons that are updated at a time.
    static constexpr Index update_rows = 66;

    /// A chunk is a subtree of the input's gradient, with about 16 KiB of weights.
    static Index chunk_rows(const DenseBackward& task) {
        if (task.input_gradient == nullptr) return std::min(update_rows, task.rows.size());
        return std::min(task.grain * power_of_two_within(127 / task.grain), task.rows.size());
    }

    bool has_few_terms() const {
        return task_.samples <= std::min<Index>(Kernels::most_rows, task_.sample_grain);
    }

    void add_to_input_gradient(Index chunk, Range rows) {
        const float* const weights = task_.weights.value + panels_.offset(panel_, rows.begin);
        input_tiler_.start_block(chunk);
        input_tiler_.expect(task_.samples, strips_);
        // If the weights change too, that asks for the second half of the next chunk.
        const Index floats = rows.size() * panels_.width;
        input_tiler_.prefetcher.add(
            weights, {floats, task_.weight_rows().contains(rows) ? floats / 2 : floats});
        input_tiler_.cover({.a = task_.delta + rows.begin * task_.samples,
                            .a_row = 1,
                            .a_offsets = by_neuron_,
                            .b = weights,
                            .b_term = panels_.width,
                            .terms = rows.size(),
                            .leaf = task_.grain,
                            .out = input_gradient_,
                            .out_row = panels_.width},
                           task_.samples, strips_, Tiler::unpacked);
    }

    void change_weights(Range rows) {
        PanelUpdate update(task_, kernels_, panel_, rows);
        Prefetcher& prefetcher = weight_tiler_.prefetcher;
        if (has_few_terms()) {
            prefetcher.reset_for_bursts(rows.size());
        } else {
            weight_tiler_.expect(rows.size(), strips_);
        }
        const bool shares_weights = task_.input_gradient != nullptr;
        const Index floats = rows.size() * panels_.width;
        if (shares_weights)
            prefetcher.add(task_.weights.value,
                           {panels_.offset(panel_, rows.begin + chunk_) + floats / 2, floats / 2});
        PanelUpdate(task_, kernels_, panel_, rows.shifted(chunk_))
            .prefetch(prefetcher, !shares_weights);
        if (task_.samples >= panels_.width)
            prefetcher.add(task_.delta,
                           {(rows.begin + chunk_) * task_.samples, rows.size() * task_.samples});
        Tile tile{.a = task_.delta + rows.begin * task_.samples,
                  .a_row = task_.samples,
                  .a_offsets = by_sample_,
                  .b = inputs_,
                  .b_term = strips_.pitch(),
                  .terms = task_.samples,
                  .leaf = task_.sample_grain};
        update.aim(tile, spare_);
        if (has_few_terms()) {
            tile.b_term = panels_.width;
            tile.repeats = rows.size();
            tile.columns = PanelUpdate::columns(panels_, panel_);
            kernels_.few_terms[task_.samples](tile, prefetcher);
        } else {
            weight_tiler_.cover(tile, rows.size(), strips_, task_.samples * strips_.pitch());
        }
        update.finish();
    }

    const DenseBackward& task_;
    const Kernels& kernels_;
    Panels panels_;
    Index panel_;
    Strips strips_;
    Index chunk_;
    Index chunks_;
    float* inputs_;          ///< packed
    float* input_gradient_;  ///< [sample][the panel's width]
    float* spare_;
    Index* by_sample_;
    Index* by_neuron_;
    Tiler input_tiler_;
    Tiler weight_tiler_;
};

}  // namespace

void OpenmpBackend::compute(const DenseBackward& task, Followers& followers) {
    if (task.rows.empty()) return;
    if (task.input_gradient != nullptr)
        followers.derive_first(task.fused_derivative, task.saved, task.input_gradient);
    const SparseDense sparse{kernels_, team_, shared_};
    if (!sparse.suits(task.rows.size(), task.shape.columns, task.samples))
        return multiply_all(task, followers);
    const Range changed = task.weight_rows();
    const double in_delta = share_of_zeros(task.delta + task.rows.begin * task.samples,
                                           task.rows.size() * task.samples);
    const double in_input =
        changed.empty() ? 0 : share_of_zeros(task.input, task.shape.columns * task.samples);
    if (std::max(in_delta, in_input) < SparseDense::least_zeros)
        return multiply_all(task, followers);
    const auto skip_zeros = [&] {
        if (task.input_gradient != nullptr && in_delta >= SparseDense::least_zeros) {
            sparse.input_gradient(task, followers);
        } else if (task.input_gradient != nullptr) {
            DenseBackward without_weights = task;
            without_weights.postponed = task.rows.size();
            multiply_all(without_weights, followers);
        }
        if (changed.empty()) return;
        // Skipping the input's zeros gives sums that must then be transposed.
        in_input > in_delta + 0.1 ? sparse.weights_skipping_input(task)
                                  : sparse.weights_skipping_delta(task);
    };
    const Index last = task.input_gradient != nullptr ? task.rows.end : 0;
    races_[{task.weights.value,
            {power_of_two_within(task.samples), last, changed.begin, changed.end}}]
        .run(task.samples, skip_zeros, [&] { multiply_all(task, followers); });
}

void OpenmpBackend::multiply_all(const DenseBackward& task, Followers& followers) {
    if (task.samples <= largest_for_one_pass) {
        const Index work = task.rows.size() * task.shape.columns * (2 * task.samples + stream_cost);
        return team_.run(Panels(task.shape).count, work, [&](Index panel, Scratch& scratch) {
            PanelBackward(task, kernels_, panel, scratch).run(followers);
        });
    }
    if (task.input_gradient != nullptr) {
        const WideProduct product{.panels = Panels(task.shape),
                                  .weights = task.weights.value,
                                  .transposed = true,
                                  .terms = task.rows,
                                  .leaf = task.grain,
                                  .samples = task.samples,
                                  .values = task.delta + task.rows.begin * task.samples,
                                  .out = task.input_gradient};
        product.run(kernels_, team_, followers);
    }
    if (!task.weight_rows().empty()) multiply_weight_gradient(task, kernels_, team_);
}

}  // namespace ganglion
