#include <numeric>

#include "backend/openmp/blocking.hpp"
#include "backend/openmp/openmp_backend.hpp"
#include "backend/openmp/wide_product.hpp"

namespace ganglion {
namespace {

constexpr Index most_panels = 4;
/// Past this batch, the unfinished sums of a panel's input gradient no longer stay in the cache,
/// which costs more than a second pass over the weights.
constexpr Index largest_for_one_pass = 96;

/// The backward pass over one panel, vectorised over inputs. Each chunk of weights is used for the
/// input gradient and then updated while it is in L1, so each weight is read from memory once.
class PanelBackward {
public:
    /// `memory` has floats_for(task) floats, and `offsets` are those of list_offsets().
    PanelBackward(const DenseBackward& task, const Kernels& kernels, Index panel, float* memory,
                  const Index* offsets)
        : task_(task),
          kernels_(kernels),
          panels_(task.shape),
          columns_(panels_.columns(panel)),
          width_(panels_.width),
          weights_(task.weights.at(panels_.offset(panel, 0))),
          strips_(divide_up(columns_.size(), kernels.lanes), kernels.vectors),
          tallest_(kernels.tiles(strips_.largest(), 0).tallest),
          levels_(input_levels(task)),
          input_(memory),
          input_gradient_(input_ + task.samples * width_),
          gradient_(input_gradient_ + levels_ * task.samples * width_),
          by_sample_(offsets),
          by_neuron_(offsets + task.samples) {
        if (columns_.size() < width_) {
            std::fill_n(input_, task.samples * width_, 0.0F);
            std::fill_n(gradient_, Kernels::most_rows * width_, 0.0F);
        }
        if (!task.weight_rows().empty())
            kernels.transpose(task.input + columns_.begin * task.samples, task.samples, input_,
                              width_, columns_.size(), task.samples);
    }

    static Index floats_for(const DenseBackward& task) {
        const Index sample_levels = stack_levels(divide_up(task.samples, task.sample_grain));
        return ((1 + input_levels(task)) * task.samples +
                (1 + sample_levels) * Kernels::most_rows) *
               Panels(task.shape).width;
    }

    /// A chunk is about 16 KiB of weights. At batch 64, the inputs take another 16 KiB.
    static Index chunk_rows(const DenseBackward& task) {
        return std::min(task.input_gradient != nullptr ? round_up(64, task.grain) : 60,
                        task.rows.size());
    }

    static const Index* list_offsets(const DenseBackward& task, Scratch& scratch) {
        Index* const offsets = scratch.offsets(task.samples + chunk_rows(task));
        std::iota(offsets, offsets + task.samples, 0);
        for (Index row = 0; row < chunk_rows(task); ++row)
            offsets[task.samples + row] = row * task.samples;
        return offsets;
    }

    /// Meanwhile it fetches its next weights, and the rows `next_delta` of the delta.
    void run_chunk(Range rows, Range next_delta) {
        plan_prefetch(rows, next_delta);
        if (task_.input_gradient != nullptr) add_to_input_gradient(rows);
        const Range changed = intersect(rows, task_.weight_rows());
        if (!changed.empty()) change_weights(changed);
        if (task_.input_gradient == nullptr || rows.end < task_.rows.end) return;
        const Index first = columns_.begin * task_.samples;
        kernels_.transpose(input_gradient_, width_, task_.input_gradient + first, task_.samples,
                           task_.samples, columns_.size());
        if (task_.fused_derivative != Activation::identity)
            kernels_.activate_backward(task_.fused_derivative, task_.saved + first,
                                       task_.input_gradient + first,
                                       columns_.size() * task_.samples);
    }

private:
    /// The arrays of the input gradient: its result, and its stack.
    static Index input_levels(const DenseBackward& task) {
        return task.input_gradient != nullptr
                   ? 1 + stack_levels(divide_up(task.rows.size(), task.grain))
                   : 0;
    }

    void plan_prefetch(Range rows, Range next_delta) {
        const Index terms =
            divide_up(rows.size(), tallest_) * task_.samples +
            (task_.input_gradient != nullptr ? divide_up(task_.samples, tallest_) * rows.size()
                                             : 0);
        prefetcher_.reset(terms * strips_.size());
        const Slots next = weights_.at(rows.end * width_);
        const Index floats = rows.size() * width_;
        prefetcher_.add(next.value,
                        task_.update != nullptr || task_.input_gradient != nullptr ? floats : 0);
        prefetcher_.add(task_.update != nullptr ? next.first : next.gradient, floats);
        prefetcher_.add(task_.update != nullptr ? next.second : nullptr, floats);
        if (task_.samples >= width_)
            prefetcher_.add(task_.delta + next_delta.begin * task_.samples,
                            next_delta.size() * task_.samples);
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
                tile.stack += (levels_ - 1) * samples.size() * vectors.size() * kernels_.lanes;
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
            if (rule != nullptr) slots.gradient = in_registers ? slots.value.get() : gradient_;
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
    Parts strips_;  ///< of the panel's vectors, each one tile wide
    Index tallest_;
    Index levels_;
    float* input_;           ///< [sample][width]
    float* input_gradient_;  ///< [sample][width], then its stack
    float* gradient_;        ///< one tile's [neuron][width], then its stack
    const Index* by_sample_;
    const Index* by_neuron_;
    Prefetcher prefetcher_;
};

/// Takes some panels through the rows together, so that they share each chunk of the delta in L2.
void run_panels(const DenseBackward& task, const Kernels& kernels, Range panels, Scratch& scratch) {
    const Index floats = PanelBackward::floats_for(task);
    float* const memory = scratch.floats(panels.size() * floats);
    const Index* const offsets = PanelBackward::list_offsets(task, scratch);
    std::array<std::optional<PanelBackward>, most_panels> each;
    for (Index i = 0; i < panels.size(); ++i)
        each[i].emplace(task, kernels, panels.begin + i, memory + i * floats, offsets);
    const Index chunk = PanelBackward::chunk_rows(task);
    for (Index begin = task.rows.begin; begin < task.rows.end; begin += chunk) {
        const Range rows{begin, std::min(begin + chunk, task.rows.end)};
        for (Index i = 0; i < panels.size(); ++i)
            each[i]->run_chunk(rows, even_part(chunk, panels.size(), i).shifted(rows.end));
    }
}

void pass_over_panels(const DenseBackward& task, const Kernels& kernels, Team& team) {
    const Index panels = Panels(task.shape).count;
    const Index work = task.rows.size() * task.shape.columns * (2 * task.samples + stream_cost);
    // The transposed inputs of a group take up to 512 KiB.
    const Index together =
        task.samples <= largest_for_one_pass
            ? 1
            : std::min(2048 / task.samples, panels / (2 * team.threads_for(work)));
    const Parts groups(panels, std::clamp<Index>(together, 1, most_panels));
    team.run(groups.size(), work, [&](Index group, Scratch& scratch) {
        run_panels(task, kernels, groups[group], scratch);
    });
}

}  // namespace

void OpenmpBackend::compute(const DenseBackward& task) {
    if (task.input_gradient == nullptr || task.samples <= largest_for_one_pass)
        return pass_over_panels(task, kernels_, team_);
    const auto finish = [&](Index /*input*/, std::span<float> values) {
        if (task.fused_derivative == Activation::identity) return;
        kernels_.activate_backward(task.fused_derivative,
                                   task.saved + (values.data() - task.input_gradient),
                                   values.data(), std::ssize(values));
    };
    const WideProduct product{.panels = Panels(task.shape),
                              .weights = task.weights.value,
                              .transposed = true,
                              .terms = task.rows,
                              .leaf = task.grain,
                              .samples = task.samples,
                              .values = task.delta + task.rows.begin * task.samples,
                              .out = task.input_gradient,
                              .finish = finish};
    product.run(kernels_, team_, shared_);
    DenseBackward rest = task;
    rest.input_gradient = nullptr;
    if (!rest.weight_rows().empty()) pass_over_panels(rest, kernels_, team_);
}

}  // namespace ganglion
