#include "compile/shards.hpp"

#include <numeric>

#include "program/sums.hpp"

namespace ganglion {
namespace {

void add_update(ProgramBuilder& program, const ParameterLayout& parameter, const View& values,
                const View& shard, Range place) {
    const Slots slots{values, shard.part(place), program.optimizer_array(parameter, 0).part(place),
                      program.optimizer_array(parameter, 1).part(place)};
    program.add(ApplyUpdates{{UpdateTask{program.rule(parameter), slots, place.size()}}});
}

/// This replica's rows of a piece, among the values of the parameter.
Range own_values(const StepSetting& step, const ShardPiece& piece) {
    const Range rows = step.placement.over_replicas.slice(step.coordinates.replica, piece.rows);
    return Range{rows.begin * piece.width, rows.end * piece.width}.shifted(piece.first);
}

/// The work on one piece.
class PieceStrand {
public:
    PieceStrand(ProgramBuilder& program, const ParameterLayout& parameter, const ShardPiece& piece)
        : program_(program), parameter_(parameter), piece_(piece), outer_(program.origin) {
        std::iota(replicas_.begin(), replicas_.end(), 0);
        program.start_strand(piece.values().size());
    }
    PieceStrand(const PieceStrand&) = delete;
    PieceStrand& operator=(const PieceStrand&) = delete;
    ~PieceStrand() { program_.origin = outer_; }

    void sum(const View& gradient, const View& shard) {
        program_.enter(Phase::totals, parameter_.layer->position);
        const View terms = gradient.part(piece_.values());
        if (program_.step.goal.share.idle()) program_.clear(terms);
        reduce_scatter(program_, Peers::counterparts, part_, {{terms}},
                       {shard.part(piece_.place), part_.slice().begin});
    }

    void update(const View& shard) {
        program_.enter(Phase::update, parameter_.layer->position);
        const View values = program_.values(parameter_);
        add_update(program_, parameter_, values.part(own_values(program_.step, piece_)), shard,
                   piece_.place);
        all_gather(program_, Peers::counterparts, part_, values.part(piece_.values()));
    }

private:
    ProgramBuilder& program_;
    const ParameterLayout& parameter_;
    const ShardPiece& piece_;
    Origin outer_;
    std::vector<int> replicas_ = std::vector<int>(program_.step.placement.replicas.ranks());
    ButterflyPart part_{program_.step.placement.over_replicas, replicas_,
                        program_.step.coordinates.replica, piece_.rows, piece_.width};
};

View new_shard(ProgramBuilder& program, const ParameterLayout& parameter) {
    return program.scratch(parameter.shard_floats)
        .named(parameter.layer, parameter.name().c_str(), "_grad_shard");
}

}  // namespace

View sum_into_shard(ProgramBuilder& program, const ParameterLayout& parameter, const View& gradient,
                    bool then_update) {
    if (parameter.pieces.empty()) {
        if (then_update) update_from_shard(program, parameter, gradient);
        return gradient;
    }
    const View shard = new_shard(program, parameter);
    for (const ShardPiece& piece : parameter.pieces) {
        PieceStrand strand(program, parameter, piece);
        strand.sum(gradient, shard);
        if (then_update) strand.update(shard);
    }
    return shard;
}

View shard_of(ProgramBuilder& program, const ParameterLayout& parameter, const View& total) {
    if (parameter.pieces.empty()) return total;
    const View shard = new_shard(program, parameter);
    for (const ShardPiece& piece : parameter.pieces)
        program.copy(total.part(own_values(program.step, piece)), shard.part(piece.place));
    return shard;
}

void update_from_shard(ProgramBuilder& program, const ParameterLayout& parameter,
                       const View& shard) {
    program.enter(Phase::update, parameter.layer->position);
    if (parameter.pieces.empty())
        add_update(program, parameter, program.values(parameter), shard, {0, shard.size()});
    for (const ShardPiece& piece : parameter.pieces)
        PieceStrand(program, parameter, piece).update(shard);
}

}  // namespace ganglion
