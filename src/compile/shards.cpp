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

/// Some rows of a piece, one after another, from an array that is laid out as the parameter. They
/// are copied to `room` if they are not stored so.
View rows_of(ProgramBuilder& program, const ParameterLayout& parameter, const ShardPiece& piece,
             Range rows, const View& array, const View& room) {
    if (piece.stored_at)
        return array.part(*piece.stored_at + (rows.begin - piece.rows.begin) * piece.width,
                          rows.size() * piece.width);
    if (parameter.layer->ghost()) program.clear(room);  // which pads the shorter rows
    for (const auto& [stored, plain] : parameter.sections_of(parameter.blocks(), rows))
        program.copy(array.part(stored), room.part(plain));
    return room;
}

Range own_rows(const StepSetting& step, const ShardPiece& piece) {
    return step.placement.over_replicas.slice(step.coordinates.replica, piece.rows.size())
        .shifted(piece.rows.begin);
}

/// The work on one piece.
class PieceStrand {
public:
    PieceStrand(ProgramBuilder& program, const ParameterLayout& parameter, const ShardPiece& piece)
        : program_(program), parameter_(parameter), piece_(piece), outer_(program.origin) {
        std::iota(replicas_.begin(), replicas_.end(), 0);
        program.start_strand(piece.floats());
    }
    PieceStrand(const PieceStrand&) = delete;
    PieceStrand& operator=(const PieceStrand&) = delete;
    ~PieceStrand() { program_.origin = outer_; }

    void sum(const View& gradient, const View& shard) {
        program_.enter(Phase::totals, parameter_.layer->position);
        // An idle replica reads its gradient too. Otherwise its backward pass would be dropped, and
        // its strands would then be in another order than its counterparts'.
        const View terms = rows_of(program_, parameter_, piece_, piece_.rows, gradient, room_);
        if (program_.step.goal.share.idle()) program_.clear(terms);
        reduce_scatter(program_, Peers::counterparts, part_, {{terms}},
                       {shard.part(piece_.place), part_.slice().begin});
    }

    void update(const View& shard) {
        program_.enter(Phase::update, parameter_.layer->position);
        const View values = program_.values(parameter_);
        const View all = piece_.stored_at ? values.part(*piece_.stored_at, piece_.floats()) : room_;
        const View own = all.part(part_.slice().begin * piece_.width, piece_.place.size());
        rows_of(program_, parameter_, piece_, own_rows(program_.step, piece_), values, own);
        add_update(program_, parameter_, own, shard, piece_.place);
        all_gather(program_, Peers::counterparts, part_, all);
        if (piece_.stored_at) return;
        for (const auto& [stored, plain] : parameter_.sections_of(parameter_.blocks(), piece_.rows))
            program_.copy(all.part(plain), values.part(stored));
    }

private:
    ProgramBuilder& program_;
    const ParameterLayout& parameter_;
    const ShardPiece& piece_;
    Origin outer_;
    std::vector<int> replicas_ = std::vector<int>(program_.step.placement.replicas.ranks());
    ButterflyPart part_{program_.step.placement.over_replicas, replicas_,
                        program_.step.coordinates.replica, piece_.rows.size(), piece_.width};
    View room_ = piece_.stored_at ? View() : program_.scratch(piece_.floats());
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
    for (const ShardPiece& piece : parameter.pieces) {
        const View place = shard.part(piece.place);
        const View own =
            rows_of(program, parameter, piece, own_rows(program.step, piece), total, place);
        if (piece.stored_at) program.copy(own, place);
    }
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
