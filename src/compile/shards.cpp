#include "compile/shards.hpp"

#include <numeric>

#include "program/sums.hpp"

namespace ganglion {
namespace {

/// Copies some rows of an array that is laid out as a parameter, so that they lie one after
/// another.
void pack(ProgramBuilder& program, const ParameterLayout& parameter, Range rows, const View& from,
          const View& to) {
    if (parameter.layer->ghost()) program.clear(to);  // which pads the shorter rows
    for (const auto& [stored, plain] : parameter.sections_of(rows))
        program.copy(from.part(stored), to.part(plain));
}

/// Where a piece's own rows lie in a shard.
Range place_in_shard(const ParameterLayout& parameter, const ShardPiece& piece) {
    return {piece.offset, parameter.in_shard(piece, piece.own.end)};
}

void add_update(ProgramBuilder& program, const ParameterLayout& parameter, const View& values,
                const View& shard, Range place) {
    const Slots slots{values, shard.part(place), program.optimizer_array(parameter, 0).part(place),
                      program.optimizer_array(parameter, 1).part(place)};
    program.add(ApplyUpdates{{UpdateTask{program.rule(parameter), slots, place.size()}}});
}

/// The work on one piece, whose rows lie one after another while they travel.
class PieceStrand {
public:
    PieceStrand(ProgramBuilder& program, const ParameterLayout& parameter, const ShardPiece& piece)
        : program_(program), parameter_(parameter), piece_(piece), outer_(program.origin) {
        std::iota(replicas_.begin(), replicas_.end(), 0);
        program.start_strand(transit_.size());
    }
    PieceStrand(const PieceStrand&) = delete;
    PieceStrand& operator=(const PieceStrand&) = delete;
    ~PieceStrand() { program_.origin = outer_; }

    void sum(const View& gradient, const View& shard) {
        program_.enter(Phase::totals, parameter_.layer->position);
        // An idle replica packs its gradient too. Otherwise its backward pass would be dropped, and
        // its strands would then be in another order than its counterparts'.
        pack(program_, parameter_, piece_.rows, gradient, transit_);
        if (program_.step.goal.share.idle()) program_.clear(transit_);
        reduce_scatter(program_, Peers::counterparts, part_, {{transit_}},
                       {shard.part(place_in_shard(parameter_, piece_)), part_.slice().begin});
    }

    void update(const View& shard) {
        program_.enter(Phase::update, parameter_.layer->position);
        const View values = program_.values(parameter_);
        const View own =
            transit_.part(part_.slice().begin * part_.width, part_.slice().size() * part_.width);
        pack(program_, parameter_, piece_.own, values, own);
        add_update(program_, parameter_, own, shard, place_in_shard(parameter_, piece_));
        all_gather(program_, Peers::counterparts, part_, transit_);
        for (const auto& [stored, plain] : parameter_.sections_of(piece_.rows))
            program_.copy(transit_.part(plain), values.part(stored));
    }

private:
    ProgramBuilder& program_;
    const ParameterLayout& parameter_;
    const ShardPiece& piece_;
    Origin outer_;
    std::vector<int> replicas_ = std::vector<int>(program_.step.placement.replicas.ranks());
    ButterflyPart part_{program_.step.placement.over_replicas, replicas_,
                        program_.step.coordinates.replica, piece_.rows.size(),
                        parameter_.columns.size()};
    View transit_ = program_.scratch(part_.items * part_.width);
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
        pack(program, parameter, piece.own, total, shard.part(place_in_shard(parameter, piece)));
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
