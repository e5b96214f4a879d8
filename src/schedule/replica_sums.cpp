#include "schedule/replica_sums.hpp"

#include <numeric>

#include "schedule/frame.hpp"

namespace ganglion {

ReplicaSums::ReplicaSums(StepSchedule& schedule, Index piece_floats)
    : schedule_(schedule), piece_floats_(piece_floats), butterfly_(schedule.placement.replicas) {}

void ReplicaSums::add(TensorId values, Index floats, const std::function<void()>& then) {
    if (butterfly_.members() == 1 || floats == 0) return then();
    if (schedule_.goal.share.idle()) {
        schedule_.compute(Work::memory(floats, 1), {values},
                          [=](Frame& frame) { frame.backend.zero(frame.data(values), floats); });
    }
    std::vector<int> ranks(butterfly_.members());
    std::iota(ranks.begin(), ranks.end(), 0);
    for (Index begin = 0; begin < floats; begin += piece_floats_) {
        const Index count = std::min(piece_floats_, floats - begin);
        const ButterflyPart part{butterfly_, ranks, schedule_.replica(), count, 1};
        const ArrayPlace place{values, begin};
        MessageRounds rounds(schedule_, Peers::counterparts);
        rounds.queue_sum(part, {place}, place);
        rounds.queue_gather(part, place);
        pieces_.push_back({std::move(rounds), count, schedule_.phase(), schedule_.layer(), {}});
    }
    pieces_.back().then = then;
}

void ReplicaSums::advance() {
    constexpr Index pieces_under_way = 4;
    const Phase phase = schedule_.phase();
    const std::optional<std::size_t> layer = schedule_.layer();
    Index room = pieces_under_way * piece_floats_;
    for (auto piece = pieces_.begin(); piece != pieces_.end() && piece->floats <= room;) {
        schedule_.enter(piece->phase, piece->layer);
        piece->rounds.advance();
        if (piece->rounds.done()) {
            if (piece->then) piece->then();
            piece = pieces_.erase(piece);
        } else {
            room -= (piece++)->floats;
        }
    }
    schedule_.enter(phase, layer);
}

void sum_over_replicas(StepSchedule& schedule, TensorId values, Index floats) {
    ReplicaSums sums(schedule);
    sums.add(values, floats, [] {});
    sums.finish();
}

}  // namespace ganglion
