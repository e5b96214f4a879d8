#include "backend/openmp/blocking.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/panels.hpp"

namespace ganglion {
namespace {

/// The backward pass over one panel, vectorised over inputs. Each chunk of weights is used for the
/// input gradient and then updated while it is in L1, so each weight is read from memory once.
class PanelBackward {
public:
    PanelBackward(const DenseBackward& task, const Kernels& kernels, Index panel, Scratch& scratch)
        : task_(task),
          kernels_(kernels),
          panels_(task.shape),
          columns_(panels_.columns(panel)),
          width_(panels_.width),
          weights_(task.weights.at(panels_.offset(panel, 0))),
          chunk_(std::min(round_up(chunk_rows, task.grain), task.rows.size())),
          strips_(divide_up(columns_.size(), kernels.lanes), kernels.vectors),
          tallest_(kernels.tiles(strips_.largest(), 0).tallest),
          levels_(stack_levels(divide_up(task.rows.size(), task.grain))) {
        const Index batch_floats = task.samples * width_;
        const Index tile_floats = Kernels::most_rows * width_;
        const Index sample_levels = stack_levels(divide_up(task.samples, task.sample_grain));
        input_ = scratch.floats((2 + levels_) * batch_floats + (1 + sample_levels) * tile_floats);
        input_gradient_ = input_ + batch_floats;
        gradient_ = input_gradient_ + (1 + levels_) * batch_floats;
        by_sample_ = scratch.offsets(task.samples + chunk_);
        by_neuron_ = by_sample_ + task.samples;
        for (Index sample = 0; sample < task.samples; ++sample) by_sample_[sample] = sample;
        for (Index row = 0; row < chunk_; ++row) by_neuron_[row] = row * task.samples;
    }

    void run() {
        const Index samples = task_.samples;
        if (columns_.size() < width_) {
            std::fill_n(input_, samples * width_, 0.0F);
            std::fill_n(gradient_, Kernels::most_rows * width_, 0.0F);
        }
        if (!task_.weight_rows().empty())
            kernels_.transpose(task_.input + columns_.begin * samples, samples, input_, width_,
                               columns_.size(), samples);
        for (Index begin = task_.rows.begin; begin < task_.rows.end; begin += chunk_) {
            const Range rows{begin, std::min(begin + chunk_, task_.rows.end)};
            plan_prefetch(rows);
            if (task_.input_gradient != nullptr) add_to_input_gradient(rows);
            const Range changed = intersect(rows, task_.weight_rows());
            if (!changed.empty()) change_weights(changed);
        }
        if (task_.input_gradient == nullptr) return;
        kernels_.transpose(input_gradient_, width_, task_.input_gradient + columns_.begin * samples,
                           samples, samples, columns_.size());
    }

private:
    /// A chunk is 16 KiB of weights. At batch 64, the inputs take another 16 KiB.
    static constexpr Index chunk_rows = 64;

    void plan_prefetch(Range rows) {
        const Index terms =
            divide_up(rows.size(), tallest_) * task_.samples +
            (task_.input_gradient != nullptr ? divide_up(task_.samples, tallest_) * rows.size()
                                             : 0);
        prefetcher_.reset(rows.size() * width_, terms * strips_.size());
        const Slots next = weights_.at(rows.end * width_);
        prefetcher_.add(next.value);
        if (task_.samples >= width_) prefetcher_.add(task_.delta + rows.end * task_.samples);
        prefetcher_.add(task_.update != nullptr ? next.first : next.gradient);
        prefetcher_.add(task_.update != nullptr ? next.second : nullptr);
    }

    void add_to_input_gradient(Range rows) {
        Tile tile{.a_row = 1,
                  .a_offsets = by_neuron_,
                  .b_term = width_,
                  .terms = rows.size(),
                  .leaf = task_.grain,
                  .first_leaf = (rows.begin - task_.rows.begin) / task_.grain,
                  .last = rows.end == task_.rows.end,
                  .stack = input_gradient_ + task_.samples * width_,
                  .out_row = width_};
        const Parts groups(task_.samples, tallest_);
        for (Index group = 0; group < groups.size(); ++group) {
            const Range samples = groups[group];
            tile.a = task_.delta + rows.begin * task_.samples + samples.begin;
            for (Index strip = 0; strip < strips_.size(); ++strip) {
                const Range vectors = strips_[strip];
                tile.b = weights_.value + rows.begin * width_ + vectors.begin * kernels_.lanes;
                tile.out =
                    input_gradient_ + samples.begin * width_ + vectors.begin * kernels_.lanes;
                prefetcher_.serve(tile);
                kernels_.tiles(vectors.size(), 0).with_rows[samples.size()](tile);
                tile.stack += levels_ * samples.size() * vectors.size() * kernels_.lanes;
            }
        }
    }

    void change_weights(Range rows) {
        const Update* rule = task_.update;
        const bool in_registers = rule != nullptr && rule->plain();
        const float descent = in_registers ? -rule->rate : 0;
        Tile tile{.a_row = task_.samples,
                  .a_offsets = by_sample_,
                  .b_term = width_,
                  .terms = task_.samples,
                  .leaf = task_.sample_grain,
                  .stack = gradient_ + Kernels::most_rows * width_,
                  .out_row = width_,
                  .descent = in_registers ? &descent : nullptr};
        const Parts groups(rows.size(), tallest_);
        for (Index group = 0; group < groups.size(); ++group) {
            const Range neurons = groups[group].shifted(rows.begin);
            Slots slots = weights_.at(neurons.begin * width_);
            if (rule != nullptr) slots.gradient = in_registers ? slots.value : gradient_;
            tile.a = task_.delta + neurons.begin * task_.samples;
            for (Index strip = 0; strip < strips_.size(); ++strip) {
                const Range vectors = strips_[strip];
                tile.b = input_ + vectors.begin * kernels_.lanes;
                tile.out = slots.gradient + vectors.begin * kernels_.lanes;
                prefetcher_.serve(tile);
                kernels_.tiles(vectors.size(), 0).with_rows[neurons.size()](tile);
            }
            if (rule != nullptr && !in_registers)
                kernels_.update(*rule, slots, neurons.size() * width_);
        }
    }

    const DenseBackward& task_;
    const Kernels& kernels_;
    Panels panels_;
    Range columns_;
    Index width_;
    Slots weights_;
    Index chunk_;
    Parts strips_;  ///< of the panel's vectors, each one tile wide
    Index tallest_;
    Index levels_;
    float* input_;           ///< [sample][width]
    float* input_gradient_;  ///< [sample][width], then its stack
    float* gradient_;        ///< one tile's [neuron][width], then its stack
    Index* by_sample_;
    Index* by_neuron_;
    Prefetcher prefetcher_;
};

}  // namespace

void OpenmpBackend::dense_backward(const DenseBackward& task) {
    const Index work = task.rows.size() * task.shape.columns * (2 * task.samples + stream_cost);
    team_.run(Panels(task.shape).count, work, [&](Index panel, Scratch& scratch) {
        PanelBackward(task, kernels_, panel, scratch).run();
    });
    if (task.input_gradient != nullptr && task.fused_derivative != Activation::identity)
        activate_backward(task.fused_derivative, task.saved, task.input_gradient,
                          task.shape.columns * task.samples);
}

}  // namespace ganglion
