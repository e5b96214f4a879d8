#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// Gives the tensors that a forward pass makes new names, as the pass is copied.
class Renaming {
public:
    explicit Renaming(Program& program) : program_(program) {}

    Instruction repeated(const Instruction& forward) {
        // A tensor that is read before it is written comes from outside, and stays as it is.
        for (const Use& use : forward.uses()) {
            if (use.access != Access::write)
                names_.try_emplace(program_.tensor_of(use), program_.tensor_of(use));
        }
        for (const Use& use : forward.uses()) {
            const TensorId tensor = program_.tensor_of(use);
            if (names_.contains(tensor) || program_[tensor].home != Home::step) continue;
            TensorPlan plan = program_[tensor];
            plan.is_result = false;
            names_[tensor] = program_.add_tensor(std::move(plan)).tensor();
        }
        Instruction copy = forward.with_views([&](const Use& use) {
            // Running statistics are updated once, by the first pass.
            const bool outlives_step = program_[program_.tensor_of(use)].home != Home::step;
            return use.access != Access::read && outlives_step ? ViewId::none : renamed(use.view);
        });
        if (const auto* start = copy.as<StartMessages>()) copy = {renumbered(*start), copy.origin};
        if (const auto* finish = copy.as<FinishMessages>())
            copy = {renumbered(*finish), copy.origin};
        if (copy.origin.phase == Phase::forward) copy.origin.phase = Phase::recompute;
        return copy;
    }

    Instruction reading_the_copy(const Instruction& backward) {
        return backward.with_views([&](const Use& use) { return renamed(use.view); });
    }

private:
    template <class List>
    List renumbered(List list) {
        const auto [found, is_new] = numbers_.try_emplace(list.number, program_.message_lists);
        if (is_new) ++program_.message_lists;
        list.number = found->second;
        return list;
    }

    ViewId renamed(ViewId view) {
        ViewRecord record = program_[view];
        const auto found = names_.find(record.tensor);
        if (found == names_.end() || found->second == record.tensor) return view;
        record.tensor = found->second;
        return program_.add_view(record);
    }

    Program& program_;
    std::map<TensorId, TensorId> names_;
    std::map<std::size_t, std::size_t> numbers_;  ///< of lists of messages
};

}  // namespace

void recompute(Program& program) {
    std::span<const Recomputation> recomputations = program.recomputations;
    if (recomputations.empty()) return;
    const std::vector<Instruction> plain = std::exchange(program.instructions, {});
    std::multimap<std::pair<Index, Index>, const Instruction*> forward;  // by microbatch and layer
    std::optional<Renaming> renaming;
    Recomputation latest{};
    for (std::size_t next = 0; next <= plain.size(); ++next) {
        for (; !recomputations.empty() && recomputations.front().before == next;
             recomputations = recomputations.subspan(1)) {
            latest = recomputations.front();
            renaming.emplace(program);
            for (auto each = forward.lower_bound({latest.microbatch, latest.layers.begin});
                 each != forward.lower_bound({latest.microbatch, latest.layers.end}); ++each)
                program.instructions.push_back(renaming->repeated(*each->second));
        }
        if (next == plain.size()) break;
        const Instruction& instruction = plain[next];
        const auto [phase, layer, microbatch, strand] = instruction.origin;
        if (layer && (phase == Phase::input || phase == Phase::forward))
            forward.emplace(std::pair(microbatch, *layer), &instruction);
        const bool goes_backward = phase == Phase::backward || phase == Phase::parameter_gradient;
        program.instructions.push_back(renaming && goes_backward && microbatch == latest.microbatch
                                           ? renaming->reading_the_copy(instruction)
                                           : instruction);
    }
}

}  // namespace ganglion
