#include "compile/clipping.hpp"

#include "layers/split_sums.hpp"
#include "program/edges.hpp"

namespace ganglion {
namespace {

/// How many sums of squares a rank finds: one for each owned row of each matrix.
Index square_count(const ParameterLayout& parameter) {
    Index count = 0;
    for (const MatrixBlock& block : parameter.blocks())
        count += intersect(block.rows, parameter.owned).size();
    return count;
}

/// Finds those of the rows in this replica's shard, and leaves the others as they are.
void sum_row_squares(ProgramBuilder& program, const ParameterLayout& parameter, const View& shard,
                     View sums) {
    const Index leaf =
        parameter.matrices.empty() ? input_leaf : parameter.layer->weights.input_grain;
    const std::vector<MatrixBlock> parts = parameter.shard_blocks();
    auto part = parts.begin();
    for (const MatrixBlock& block : parameter.blocks()) {
        const Range counted = intersect(block.rows, parameter.owned);
        for (; part != parts.end() && part->columns == block.columns &&
               part->rows.end <= block.rows.end;
             ++part) {
            const Range rows = intersect(part->rows, counted);
            if (rows.empty()) continue;
            const MatrixOrder order = part->order;
            program.add(
                SumSquares{{rows.size(), block.columns.size()},
                           order,
                           leaf,
                           shard.part(part->offset + order.at(rows.begin - part->rows.begin, 0),
                                      order.at(rows.size() - 1, block.columns.size() - 1) + 1),
                           sums.part(rows.shifted(-counted.begin))});
        }
        sums = sums.from(counted.size());
    }
}

/// Adds the squares of each row's subtrees along the grid, just as the forward pass adds their
/// products. Returns the totals of the neurons that this rank owns.
View join_along_rows(ProgramBuilder& program, const LayerPlacement& placed, View squares) {
    const View totals =
        program.tensor(placed.writes.boxes[program.step.rank], Order::samples_last, 1);
    const Views terms = make_terms(program, placed.output, totals);
    for (const View& term : terms) {
        program.copy(squares.part(0, term.size()), term);
        squares = squares.from(term.size());
    }
    add_terms(program, placed.output.edge, terms, totals);
    return totals;
}

/// Returns the sum of the squares of each trained parameter's gradient.
View squares_by_parameter(ProgramBuilder& program, const Views& gradients) {
    struct Counted {
        const ParameterLayout* parameter;
        Index number;  ///< among the trained parameters
        Range rows;    ///< among those of this stage
    };
    const StepSetting& step = program.step;
    std::vector<Counted> own;
    Index trained = 0;
    Range rows;
    for (const ParameterLayout& parameter : step.parameters) {
        if (!parameter.trained()) continue;
        if (step.computes(parameter.layer->position))
            own.push_back(
                {&parameter, trained, rows = {rows.end, rows.end + square_count(parameter)}});
        ++trained;
    }
    // Each of these values is found by one replica, or one stage, and is zero on the others.
    const View squares = program.scratch(rows.end).named(nullptr, "row_squares");
    const View totals = program.scratch(trained).named(nullptr, "parameter_squares");
    program.clear(squares);
    program.clear(totals);
    for (const auto& [parameter, number, place] : own)
        sum_row_squares(program, *parameter, gradients[parameter->index], squares.part(place));
    sum_over(program, Peers::counterparts, squares);
    for (const auto& [parameter, number, place] : own) {
        const View whole_rows =
            parameter->has_whole_rows()
                ? squares.part(place)
                : join_along_rows(program, step.placement.layers[parameter->layer->position],
                                  squares.part(place));
        fold_over_ranks(program, {parameter->owners}, 1, PlainSum{whole_rows},
                        totals.part(number, 1));
    }
    sum_over(program, Peers::pipeline, totals);
    return totals;
}

}  // namespace

void add_clipping(ProgramBuilder& program, const Views& gradients, float limit) {
    const View totals = squares_by_parameter(program, gradients);
    if (totals.size() == 0) return;
    const View sum = program.scratch(1);
    program.add(Fold{{0, totals.size()}, 1, 1, sum, PlainSum{totals}});
    program.add(Map{1, std::ssize(program.step.parameters),
                    ClipGradients{sum, limit, program.numbers(), program.rules()}});
}

}  // namespace ganglion
