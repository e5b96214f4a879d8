// A rank's work on a dense layer. Its weights are a list of matrices: one for each of its ghost
// blocks, or one for each subtree of its inputs.

#include "layers/dense.hpp"
#include "layers/matrix_products.hpp"
#include "partition/ghost_windows.hpp"
#include "program/edges.hpp"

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
    using Op::Op;

    // input [inputs][samples] -> output [neurons][samples]
    void forward(const View& input, const View& output) override {
        find_windows(input);
        if (!placed.grid.splits_inputs())
            return multiply(Views(weight_.matrices.size(), output), has_bias());
        const View sums = has_bias() ? program.unrounded(output) : output;
        const Views terms = make_terms(program, placed.output, sums);
        multiply(terms, false);
        add_terms(program, placed.output.edge, terms, sums);
        const Index neurons = placed.owners.of(rank).size();
        if (has_bias())
            program.add(Map{neurons, samples, AddBias{sums, bias(neurons), output, samples}});
    }

    // delta [neurons][samples] -> a term [inputs][samples] for each subtree or ghost block
    void backward(const BackwardViews& views) override {
        gather_delta(views);
        for (const Block& block : blocks(views.terms.size())) {
            const Range inputs{0, weight_.matrices[block.matrix].columns.size()};
            add_input_gradient(
                products(block.matrix), rows_of(block), delta_of(block),
                features(views.terms[block.term], inputs.shifted(block.first_input)));
        }
    }

    void parameter_gradients(const BackwardViews& views) override {
        if (weight_.trained()) {
            gather_delta(views);
            // In float32, the blocks are those of the input's gradient, so that the two can fuse.
            for (const Block& block : blocks(layer.is_in_bfloat16() ? 0 : views.terms.size())) {
                add_weight_gradient(
                    products(block.matrix), rows_of(block), delta_of(block),
                    program.gradient(weight_).part(weight_.matrices[block.matrix].place()));
            }
        }
        if (has_bias()) sum_over_samples(views.delta, bias_gradient());
    }

private:
    /// Rows of one matrix that the backward pass sums into one term of the input's gradient.
    struct Block {
        std::size_t matrix;
        Range rows;
        std::size_t term = 0;
        Index first_input = 0;  ///< of the matrix, in that term
    };

    std::vector<Block> blocks(std::size_t term_count) const {
        std::vector<Block> list;
        for (std::size_t i = 0; i < weight_.matrices.size(); ++i) {
            const MatrixBlock& matrix = weight_.matrices[i];
            if (layer.ghost() || term_count == 0) list.push_back({i, matrix.rows, i});
            for (std::size_t term = 0; !layer.ghost() && term < term_count; ++term) {
                const Range node = placed.input().terms.of(rank)[term].node;
                list.push_back(
                    {i, intersect({node.begin * layer.grain, node.end * layer.grain}, matrix.rows),
                     term, matrix.columns.begin - weight_.columns.begin});
            }
        }
        return list;
    }

    /// Finds each matrix's inputs.
    void find_windows(const View& input) {
        if (!layer.ghost()) {
            for (const MatrixBlock& matrix : weight_.matrices)
                windows_.push_back(features(input, matrix.columns.shifted(-weight_.columns.begin)));
            return;
        }
        const GhostWindows windows = GhostWindows::of(layer);
        const Range own = placed.blocks.of(rank);
        const Runs held = windows.window(own);
        for (Index block = own.begin; block < own.end; ++block)
            windows_.push_back(joined(input, positions_in(held, windows.window(block))));
    }

    /// A window that wraps round the ends may lie in two places, and is then copied together.
    View joined(const View& input, const Runs& runs) {
        if (runs.size() == 1) return features(input, runs[0]);
        const View window = program.scratch(size_of(runs) * samples, input.plan().type);
        Range place;
        for (const Range run : runs) {
            place = {place.end, place.end + run.size()};
            program.copy(features(input, run), features(window, place));
        }
        return window;
    }

    /// Multiplies each matrix by its inputs, into its own one of `outputs`.
    void multiply(const Views& outputs, bool adds_bias) {
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const Range rows = own_rows(weight_.matrices[i]);
            add_output(products(i), adds_bias ? bias(0).part(rows) : View(),
                       features(outputs[i], rows));
        }
    }

    void gather_delta(const BackwardViews& views) {
        if (delta_) return;
        delta_ = placed.grid.splits_inputs() ? gather(program, placed.output.edge, views.delta)
                                             : views.delta;
    }

    MatrixProducts products(std::size_t number) const {
        const MatrixBlock& matrix = weight_.matrices[number];
        return {program, layer, matrix, program.values(weight_).part(matrix.place()),
                windows_[number]};
    }
    Range rows_of(const Block& block) const {
        return block.rows.shifted(-weight_.matrices[block.matrix].rows.begin);
    }
    View delta_of(const Block& block) const {
        return features(delta_, own_rows(weight_.matrices[block.matrix]));
    }

    Range own_rows(const MatrixBlock& matrix) const {
        return matrix.rows.shifted(-weight_.rows.begin);
    }
    /// Some rows of [features][samples].
    View features(const View& all, Range rows) const {
        return all.part(rows.begin * samples, rows.size() * samples);
    }

    const ParameterLayout& weight_ =
        step.parameters_of(layer.weights.tied_to.value_or(layer.position))[0];
    Views windows_;  ///< the inputs of each matrix
    View delta_;     ///< of all the rows that this rank has weights of
};

}  // namespace

std::unique_ptr<Op> make_dense_op(const OpSetting& setting) {
    return std::make_unique<DenseOp>(setting);
}

}  // namespace ganglion
