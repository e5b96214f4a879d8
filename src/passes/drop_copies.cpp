#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// Whether a copy takes all of one tensor to another that is just like it.
bool is_whole_copy(Program& program, const CopyValues& copy) {
    const View from = program.view(copy.from.data);
    const View to = program.view(copy.to.data);
    const auto is_plain = [](const View& view) {
        const TensorPlan& plan = view.plan();
        return plan.home == Home::step && plan.sharing == Sharing::any && !plan.is_result &&
               view.size() == plan.count();
    };
    const auto form_of = [](const TensorPlan& plan) {
        return std::tie(plan.boxes, plan.order, plan.samples, plan.type);
    };
    return is_plain(from) && is_plain(to) && from.section() == to.section() &&
           form_of(from.plan()) == form_of(to.plan());
}

}  // namespace

void drop_copies(Program& program) {
    std::vector<Instruction>& all = program.instructions;
    std::map<TensorId, Range> lifetimes;
    for (Index place = 0; place < std::ssize(all); ++place) {
        for (const Use& use : all[place].uses())
            lifetimes.try_emplace(program.tensor_of(use), Range{place, 0}).first->second.end =
                place + 1;
    }
    std::map<TensorId, TensorId> originals;
    const auto is_dropped = [&](const Use& use) {
        return originals.contains(program.tensor_of(use));
    };
    const auto in_original = [&](const Use& use) {
        ViewRecord record = program[use.view];
        if (is_dropped(use)) record.tensor = originals[record.tensor];
        return program.add_view(record);
    };
    Index place = -1;
    for (Instruction& instruction : std::exchange(all, {})) {
        ++place;
        if (const auto* copy = instruction.as<CopyValues>();
            copy != nullptr && is_whole_copy(program, *copy)) {
            const TensorId from = program.view(copy->from.data).tensor();
            const TensorId to = program.view(copy->to.data).tensor();
            if (lifetimes[from].end == place + 1 && lifetimes[to].begin == place) {
                originals[to] = originals.contains(from) ? originals[from] : from;
                continue;
            }
        }
        const bool changes =
            std::any_of(instruction.uses().begin(), instruction.uses().end(), is_dropped);
        all.push_back(changes ? instruction.with_views(in_original) : std::move(instruction));
    }
}

}  // namespace ganglion
