// Each part of a term is sent straight to the rank that needs it. That rank adds the parts in the
// order of their terms, whatever order they arrive in.

#include "passes/passes.hpp"
#include "program/builder.hpp"

namespace ganglion {
namespace {

/// What all exchanges along one route have in common.
struct RoutePlan {
    RoutePlan(const ExchangeRoute& route, int rank)
        : transfers(plan_transfers(route.from, route.to, rank)),
          waves(route.from, route.to),
          first_own_term(route.from.of(rank).data() - route.from.terms.data()) {
        if (route.from.join == Terms::Join::tree)
            merges = plan_merges(route.from.subtrees(), route.from.leaves).merges;
    }

    TransferPlan transfers;
    Waves waves;
    std::size_t first_own_term;
    std::vector<Merge> merges;
};

class RoutedExchange {
public:
    /// Starts the first wave.
    RoutedExchange(ProgramBuilder& program, const Exchange& exchange, const RoutePlan& plan,
                   Index chunk_floats)
        : program_(program),
          plan_(plan),
          join_(exchange.route->from.join),
          order_(exchange.route->from.order),
          to_(program.program.view(exchange.to)),
          transit_(exchange.precision_in_transit(to_.precision())),
          wave_count_(plan.waves.count(to_.plan().samples, chunk_floats)) {
        for (const Operand<void> term : exchange.terms)
            terms_.push_back(program.program.view(term));
        start_wave();
    }

    void finish() {
        program_.add(std::move(under_way_));
        if (join_ != Terms::Join::tree) return place_arrivals();
        join_trees();
        while (++wave_ < wave_count_) {
            start_wave();
            program_.add(std::move(under_way_));
            join_trees();
        }
    }

private:
    Box in_wave(const Transfer& transfer) const {
        return wave_of(transfer.box, order_, wave_count_, wave_);
    }
    View own_part(const Transfer& transfer) const {
        return terms_[transfer.term - plan_.first_own_term].box(in_wave(transfer));
    }

    void start_wave() {
        // One tensor holds the messages that cannot go straight from or into their place.
        const View staging = program_.scratch(0, type_of(transit_));
        Range& staged_values = staging.plan().boxes[0].channels;
        const auto staged = [&](const Transfer& transfer) {
            Section section = Section::packed(in_wave(transfer), to_.plan().samples, order_);
            section.offset = staged_values.end;
            staged_values.end += section.count();
            return staging.part(section);
        };
        std::vector<Message> sends;
        std::vector<Message> receives;
        arrived_.clear();
        for (const Transfer& receive : plan_.transfers.receives) {
            if (receive.peer == program_.step.rank) {
                arrived_.push_back(own_part(receive));
                continue;
            }
            const View place = to_.box(in_wave(receive));
            const bool is_direct = join_ == Terms::Join::copy && place.section().is_packed(order_);
            receives.push_back(
                {receive.peer, arrived_.emplace_back(is_direct ? place : staged(receive))});
        }
        for (const Transfer& send : plan_.transfers.sends) {
            const View part = own_part(send);
            const View packed = part.section().is_packed(order_) && part.precision() == transit_
                                    ? part
                                    : staged(send);
            if (packed.tensor() != part.tensor() && part.size() > 0) program_.copy(part, packed);
            sends.push_back({send.peer, packed});
        }
        under_way_ = program_.start(Peers::stage, std::move(sends), std::move(receives));
    }

    /// Each box has consecutive arrivals, one for each subtree.
    void join_trees() {
        const bool is_direct = to_.plan().order == order_;
        for (std::size_t first = 0; first < arrived_.size(); first += plan_.merges.size() + 1) {
            const View* nodes = &arrived_[first];
            if (nodes[0].size() == 0) continue;
            const View result = to_.box(in_wave(plan_.transfers.receives[first]));
            for (const Merge& merge : plan_.merges) {
                const bool is_last = &merge == &plan_.merges.back();
                program_.add_values(nodes[merge.left], nodes[merge.right],
                                    is_last && is_direct ? result : nodes[merge.left]);
            }
            if (!is_direct) program_.copy(nodes[0], result);
        }
    }

    void place_arrivals() {
        const bool adds = join_ == Terms::Join::chain && to_.size() > 0;
        const View all = adds ? program_.unrounded(to_) : to_;
        if (adds) program_.clear(all);
        for (std::size_t i = 0; i < arrived_.size(); ++i) {
            const View place = all.box(plan_.transfers.receives[i].box);
            if (adds) {
                program_.add_values(place, arrived_[i], place);
            } else if (place.tensor() != arrived_[i].tensor()) {
                program_.copy(arrived_[i], place);
            }
        }
        program_.round(all, to_);
    }

    ProgramBuilder& program_;
    const RoutePlan& plan_;
    Terms::Join join_;
    Order order_;
    Views terms_;
    View to_;
    Precision transit_;
    Index wave_count_;
    Index wave_ = 0;
    Views arrived_;  ///< one for each receive of the plan
    FinishMessages under_way_{};
};

}  // namespace

void route_exchanges(Program& program, Index chunk_floats) {
    ProgramBuilder builder(program);
    std::map<const ExchangeRoute*, RoutePlan> plans;
    std::map<const ExchangeRoute*, RoutedExchange> started;
    for (Instruction& instruction : std::exchange(program.instructions, {})) {
        builder.origin = instruction.origin;
        if (const auto* start = instruction.as<StartExchange>()) {
            const RoutePlan& plan =
                plans.try_emplace(start->route, *start->route, program.step.rank).first->second;
            started.try_emplace(start->route, builder, *start, plan, chunk_floats);
        } else if (const auto* finish = instruction.as<FinishExchange>()) {
            started.extract(finish->route).mapped().finish();
        } else {
            program.instructions.push_back(std::move(instruction));
        }
    }
}

}  // namespace ganglion
