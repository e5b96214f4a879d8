// A rank's work on a dense layer. Its weights are a list of matrices: one for each of its ghost
// blocks, or one for each subtree of its inputs.

#include "backend/formulas.hpp"
#include "layers/dense.hpp"
#include "partition/ghost_windows.hpp"
#include "schedule/edges.hpp"

namespace ganglion {
namespace {

/// Where a window's runs lie among the inputs that a rank holds.
Runs positions_in(const Runs& held, const Runs& window) {
    Runs positions;
    for (const Range run : window) {
        Index before = 0;
        for (const Range part : held) before += intersect(part, {0, run.begin}).size();
        if (positions.empty() || positions.back().end != before)
            positions.push_back({before, before});
        positions.back().end += run.size();
    }
    return positions;
}

class DenseOp final : public Op {
public:
    explicit DenseOp(const OpSetting& setting) : Op(setting) {
        fuses_activation = can_fuse_activation() && !placed.grid.splits_inputs();
        fuses_derivative = true;
        fuses_update = true;
        if (layer.ghost()) {
            list_ghost_passes();
        } else {
            list_grid_passes();
        }
        late_ = {weight_.rows.end - rows_to_overlap(), weight_.rows.end};
    }

    // input [inputs][samples] -> output [neurons][samples]
    void forward(TensorId input, TensorId output) override {
        if (!placed.grid.splits_inputs())
            return multiply(input, TensorIds(weight_.matrices.size(), output), TensorId::none);
        const TensorIds terms = make_terms(schedule, placed.output, output);
        multiply(input, terms, schedule.zeros(weight_.rows.size()));
        add_terms(schedule, placed.output.edge, terms, output);
        if (!bias_) return;
        schedule.compute(
            Work::memory(schedule[output].floats(), 2), {output}, [=, this](Frame& frame) {
                frame.backend.map({neurons_, samples(),
                                   AddBias{frame.data(output), bias_.values(frame), samples()}});
            });
    }

    // delta [neurons][samples] -> a term [inputs][samples] for each subtree or ghost block
    void backward(const BackwardTensors& tensors) override {
        delta_ = placed.grid.splits_inputs() ? gather(schedule, placed.output.edge, tensors.delta)
                                             : tensors.delta;
        if (weight_.trained() || passes_gradient)
            pass_over_weights(tensors, passes_, weight_.rows,
                              weight_.trained() ? late_ : weight_.rows);
    }

    void finish_backward(const BackwardTensors& tensors) override {
        std::vector<Pass> rest;
        for (std::size_t i = 0; i < weight_.matrices.size(); ++i) {
            const Range rows = intersect(weight_.matrices[i].rows, late_);
            if (!rows.empty()) rest.push_back({i, rows});
        }
        if (!rest.empty() && weight_.trained())
            pass_over_weights({0, tensors.input, tensors.delta, {}}, rest, late_, {});
        if (!bias_ || !(*bias_).trained()) return;
        const TensorId gradient = bias_.gradient();
        schedule.compute({}, {tensors.delta, gradient}, [=, this](Frame& frame) {
            frame.backend.sum_rows({{neurons_, samples()},
                                    sample_grain(),
                                    frame.data(tensors.delta),
                                    frame.slots(*bias_, gradient),
                                    update_in_passing(frame, *bias_)});
        });
    }

private:
    /// Rows of one matrix that the backward pass sums into one term of the input's gradient.
    struct Pass {
        std::size_t matrix;
        Range rows;
        std::size_t term = 0;
        Index first_input = 0;  ///< of the matrix, in that term
    };

    void list_ghost_passes() {
        const GhostWindows windows = GhostWindows::of(layer);
        const Range blocks = placed.blocks.of(rank());
        const Runs held = windows.window(blocks);
        for (Index block = blocks.begin; block < blocks.end; ++block) {
            const std::size_t i = windows_.size();
            windows_.push_back(positions_in(held, windows.window(block)));
            if (windows_.back().size() > 1) gathered_floats_ = windows.widest() * samples();
            passes_.push_back({i, weight_.matrices[i].rows, i});
        }
    }

    void list_grid_passes() {
        const std::span<const Term> terms = placed.input().terms.of(rank());
        for (std::size_t i = 0; i < weight_.matrices.size(); ++i) {
            const Range inputs = weight_.matrices[i].columns.shifted(-weight_.columns.begin);
            windows_.push_back({inputs});
            // Only the input's gradient needs subtrees.
            if (!passes_gradient) passes_.push_back({i, weight_.rows});
            for (std::size_t term = 0; passes_gradient && term < terms.size(); ++term) {
                const Range node = terms[term].node;
                const Range rows{node.begin * layer.grain, node.end * layer.grain};
                passes_.push_back({i, intersect(rows, weight_.rows), term, inputs.begin});
            }
        }
    }

    /// How many rows get their weights' gradient only while the input's gradient travels. Their
    /// weights are then read twice, so a CPU takes no more than cover the time of the messages.
    Index rows_to_overlap() const {
        constexpr Index enough = 128;
        if (!passes_gradient || placed.input().edge.sums.moves_nothing) return 0;
        if (schedule.backend == BackendKind::cuda) return weight_.rows.size();
        return layer.ghost() ? 0 : std::min(enough, weight_.rows.size());
    }

    /// Multiplies each matrix by its inputs, into its own one of `outputs`. The layer's bias is
    /// added, unless `other_bias` takes its place.
    void multiply(TensorId input, const TensorIds& outputs, TensorId other_bias) {
        const TensorId gathered = schedule.scratch(gathered_floats_);
        TensorIds uses = outputs;
        uses.insert(uses.end(), {input, other_bias, gathered});
        const Work work = product_cost(weight_.rows.size(), layer.input_grain, 1);
        schedule.compute(work, uses, [=, this](Frame& frame) {
            const float* bias =
                other_bias == TensorId::none ? bias_.values(frame) : frame.data(other_bias);
            for (std::size_t i = 0; i < outputs.size(); ++i) {
                const MatrixBlock& matrix = weight_.matrices[i];
                const Index row = matrix.rows.begin - weight_.rows.begin;
                frame.backend.dense_forward({matrix.shape(), samples(),
                                             frame.values(weight_) + matrix.offset, bias + row,
                                             window_input(frame, input, gathered, i),
                                             frame.data(outputs[i]) + row * samples(),
                                             fused_activation(), layer.input_grain});
            }
        });
    }

    /// Finds the terms that `tensors` lists, and the weights' gradient of `rows`, which the passes
    /// cover, except for those that are `skipped`.
    void pass_over_weights(const BackwardTensors& tensors, const std::vector<Pass>& passes,
                           Range rows, Range skipped) {
        // A tied weight waits for the gradient of its other use.
        const bool in_passing = schedule.updates_in_passing() && !layer.tied_to;
        const TensorId gradient =
            in_passing || !weight_.trained() ? TensorId::none : schedule.gradient(weight_);
        const TensorId gathered = schedule.scratch(gathered_floats_);
        TensorIds uses = tensors.terms;
        uses.insert(uses.end(), {tensors.input, delta_, tensors.saved, gradient, gathered});
        Work work = product_cost(rows.size() - skipped.size(), sample_grain(),
                                 2 + (in_passing ? 2 * schedule.goal.optimizer_arrays : 0));
        if (!tensors.terms.empty()) {
            work = work + product_cost(rows.size(), layer.grain, 0) +
                   Work::memory(skipped.size() * weight_.columns.size(), 1);
        }
        schedule.compute(work, uses, [=, this](Frame& frame) {
            for (const Pass& pass : passes) {
                const MatrixBlock& matrix = weight_.matrices[pass.matrix];
                const auto at_first_input = [&](TensorId id) {
                    return id == TensorId::none ? nullptr
                                                : frame.data(id) + pass.first_input * samples();
                };
                frame.backend.dense_backward(
                    {matrix.shape(), pass.rows.shifted(-matrix.rows.begin), samples(), layer.grain,
                     sample_grain(), frame.slots(weight_, gradient).at(matrix.offset),
                     window_input(frame, tensors.input, gathered, pass.matrix),
                     frame.data(delta_) + (matrix.rows.begin - weight_.rows.begin) * samples(),
                     tensors.terms.empty() ? nullptr : at_first_input(tensors.terms[pass.term]),
                     in_passing ? update_in_passing(frame, weight_) : nullptr,
                     intersect(pass.rows, skipped).size(), tensors.fused_derivative,
                     at_first_input(tensors.saved)});
            }
        });
    }

    /// The cost of a product with some of this rank's rows, in leaves of `leaf`.
    Work product_cost(Index rows, Index leaf, Index weight_passes) const {
        if (rows == 0) return {};
        const Index weights = rows * weight_.columns.size();
        const double terms = static_cast<double>(weights) * static_cast<double>(samples());
        return Work{terms, terms / static_cast<double>(leaf)} +
               Work::memory(weights, weight_passes) +
               Work::memory(rows + size_of(placed.input().reads.boxes[rank()]), samples());
    }

    /// A window that wraps round the ends may lie in two places, and is then copied together.
    const float* window_input(Frame& frame, TensorId input, TensorId gathered,
                              std::size_t matrix) const {
        const Runs& runs = windows_[matrix];
        if (runs.size() == 1) return frame.data(input) + runs[0].begin * samples();
        float* next = frame.data(gathered);
        for (const Range run : runs) {
            const Index count = run.size() * samples();
            frame.backend.copy(run_view(frame.data(input) + run.begin * samples(), count),
                               run_view(next, count));
            next += count;
        }
        return frame.data(gathered);
    }

    const ParameterLayout& weight_ =
        schedule.parameters_of(layer.tied_to.value_or(layer.position))[0];
    Index neurons_ = placed.owners.of(rank()).size();  ///< that this rank owns
    Bias bias_{*this, neurons_};
    std::vector<Runs> windows_;  ///< of each matrix, as positions in the input tensor
    std::vector<Pass> passes_;
    Range late_;        ///< the rows whose weights' gradient finish_backward() finds
    TensorId delta_{};  ///< of all the rows that this rank has weights of
    Index gathered_floats_ = 0;
};

}  // namespace

std::unique_ptr<Op> make_dense_op(const OpSetting& setting) {
    return std::make_unique<DenseOp>(setting);
}

}  // namespace ganglion
