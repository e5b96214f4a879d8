#include "backend/openmp/dense_weights.hpp"

#include <numeric>

namespace ganglion {

PanelUpdate::PanelUpdate(const DenseBackward& task, const Kernels& kernels, Index panel,
                         Range neurons)
    : rule_(task.update),
      kernels_(kernels),
      panels_(task.shape),
      panel_(panel),
      floats_(neurons.size() * panels_.width),
      slots_(task.weights.at(panels_.offset(panel, neurons.begin))),
      descent_(rule_ != nullptr ? -rule_->rate : 0) {}

void PanelUpdate::prefetch(Prefetcher& prefetcher, bool with_weights) const {
    const Patch all{0, floats_};
    if (rule_ == nullptr) return prefetcher.add(slots_.gradient, all);
    if (with_weights) prefetcher.add(slots_.value, all);
    prefetcher.add(slots_.first, all);
    prefetcher.add(slots_.second, all);
}

float* PanelUpdate::gradient(float* spare) {
    if (rule_ == nullptr) return slots_.gradient;
    if (panels_.columns(panel_).size() < panels_.width) std::fill_n(spare, floats_, 0.0F);
    return slots_.gradient = spare;
}

void PanelUpdate::aim(Tile& tile, float* spare) {
    const bool in_registers = rule_ != nullptr && rule_->plain();
    tile.out = in_registers ? slots_.value.get() : gradient(spare);
    tile.out_row = panels_.width;
    tile.descent = in_registers ? &descent_ : nullptr;
    if (in_registers) rule_ = nullptr;
}

void PanelUpdate::finish() const {
    if (rule_ != nullptr) kernels_.update(*rule_, slots_, floats_);
}

void pack_inputs(const DenseBackward& task, const Kernels& kernels, Index panel, Range samples,
                 float* to) {
    const Panels panels(task.shape);
    const Range inputs = panels.columns(panel);
    const Strips strips(kernels, PanelUpdate::columns(panels, panel));
    for (Index strip = 0; strip < strips.size(); ++strip, to += samples.size() * strips.pitch()) {
        const Range own = intersect(strips[strip].shifted(inputs.begin), inputs);
        if (own.size() < strips[strip].size())
            std::fill_n(to, samples.size() * strips.pitch(), 0.0F);
        kernels.transpose(task.input + own.begin * task.samples + samples.begin, task.samples, to,
                          strips.pitch(), own.size(), samples.size());
    }
}

namespace {

/// The rows are neurons, the columns are inputs, and the terms are samples.
class WeightMultiplier {
public:
    WeightMultiplier(const DenseBackward& task, const Kernels& kernels)
        : task_(task),
          kernels_(kernels),
          panels_(task.shape),
          groups_(divide_up(task.weight_rows().size(), tile_rows), group_rows / tile_rows) {}

    void run(Team& team) const {
        const Index rows = task_.weight_rows().size();
        const Index work = rows * task_.shape.columns * (task_.samples + stream_cost);
        const Blocking blocking({.row_groups = groups_.size(),
                                 .rows = rows,
                                 .columns = task_.shape.columns,
                                 .terms = task_.samples,
                                 .leaf = task_.sample_grain,
                                 .most_terms = block_terms(kernels_),
                                 .least_columns = 128,
                                 .column_unit = panels_.width},
                                kernels_, team.threads_for(work));
        team.run(blocking.tasks(), work, [&](Index number, Scratch& scratch) {
            run_task(blocking, blocking.task(number), scratch);
        });
    }

private:
    Range neurons_of(Index group) const {
        const Range all = task_.weight_rows();
        const Range tiles = groups_[group];
        return intersect(Range{tiles.begin * tile_rows, tiles.end * tile_rows}.shifted(all.begin),
                         all);
    }

    void run_task(const Blocking& blocking, const ProductTask& task, Scratch& scratch) const {
        const Range groups = task.row_groups;
        const Range panels{task.columns.begin / panels_.width,
                           divide_up(task.columns.end, panels_.width)};
        const Index blocks = blocking.blocks();
        const Index most_terms = blocking.terms(0).size();
        const Index packed_floats = most_terms * Panels::widest;
        const Index outputs = groups.size() * group_rows * panels.size() * panels_.width;
        float* const spare =
            scratch.floats(group_rows * panels_.width + panels.size() * packed_floats +
                           stack_levels(blocks) * outputs);
        float* const packed = spare + group_rows * panels_.width;
        Index* const offsets = scratch.offsets(most_terms);
        Tiler tiler(kernels_, blocks, outputs, packed + panels.size() * packed_floats);
        Tile tile{.a_row = task_.samples, .a_offsets = offsets, .leaf = task_.sample_grain};
        for (Index block = 0; block < blocks; ++block) {
            const Range samples = blocking.terms(block);
            const bool is_last = block + 1 == blocks;
            if (scratch.is_new(task.column_block * blocks + block)) {
                std::iota(offsets, offsets + samples.size(), 0);
                for (Index i = 0; i < panels.size(); ++i)
                    pack_inputs(task_, kernels_, panels.begin + i, samples,
                                packed + i * packed_floats);
            }
            tile.terms = samples.size();
            tiler.start_block(block);
            for (Index group = groups.begin; group < groups.end; ++group) {
                const Range neurons = neurons_of(group);
                tile.a = task_.delta + neurons.begin * task_.samples + samples.begin;
                for (Index i = 0; i < panels.size(); ++i) {
                    const Strips strips(kernels_, PanelUpdate::columns(panels_, panels.begin + i));
                    PanelUpdate update(task_, kernels_, panels.begin + i, neurons);
                    tiler.expect(neurons.size(), strips);
                    plan_prefetch(group, panels, i, samples, is_last, tiler.prefetcher);
                    tile.b = packed + i * packed_floats;
                    tile.b_term = strips.pitch();
                    update.aim(tile, spare);
                    tiler.cover(tile, neurons.size(), strips, samples.size() * strips.pitch());
                    if (is_last) update.finish();
                }
            }
        }
    }

    /// Panel number `i` asks for its share of the next group's delta, and for the next update.
    void plan_prefetch(Index group, Range panels, Index i, Range samples, bool updates,
                       Prefetcher& prefetcher) const {
        const Range next = group + 1 < groups_.size() ? neurons_of(group + 1) : Range{};
        const bool wraps = i + 1 == panels.size();
        if (updates)
            PanelUpdate(task_, kernels_, panels.begin + (wraps ? 0 : i + 1),
                        wraps ? next : neurons_of(group))
                .prefetch(prefetcher);
        const Range share = even_part(next.size(), panels.size(), i).shifted(next.begin);
        prefetcher.add(task_.delta, {share.begin * task_.samples + samples.begin, samples.size(),
                                     share.size(), task_.samples});
    }

    const DenseBackward& task_;
    const Kernels& kernels_;
    Panels panels_;
    Parts groups_;  ///< of whole tiles of neurons
};

}  // namespace

void multiply_weight_gradient(const DenseBackward& task, const Kernels& kernels, Team& team) {
    WeightMultiplier(task, kernels).run(team);
}

}  // namespace ganglion
