#include <set>

#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// An output that a kernel may write over one of these inputs.
struct InPlace {
    View output;
    Views inputs;
};

InPlace in_place_of(Program& program, const Instruction& instruction) {
    if (const auto* copy = instruction.as<CopyValues>())
        return {program.view(copy->to.data), {program.view(copy->from.data)}};
    if (const auto* add = instruction.as<AddValues>())
        return {program.view(add->sum.data),
                {program.view(add->a.data), program.view(add->b.data)}};
    if (const auto* norm = instruction.as<ChannelMap>(); norm != nullptr && norm->extra)
        return {program.view(norm->out), {program.view(norm->extra)}};
    const auto* map = instruction.as<Map>();
    if (map == nullptr) return {};
    if (const auto* product = std::get_if<MultiplyValues>(&map->formula))
        return {program.view(product->product),
                {program.view(product->a), program.view(product->b)}};
    // A language model's logits are its largest tensor.
    if (const auto* slopes = std::get_if<LossGradient<LabelCrossEntropy>>(&map->formula))
        return {program.view(slopes->gradient), {program.view(slopes->loss.outputs)}};
    return {};
}

/// Whether two views are the whole of two tensors that are just alike.
bool are_alike(const View& a, const View& b) {
    const auto is_plain = [](const View& view) {
        const TensorPlan& plan = view.plan();
        return plan.home == Home::step && plan.sharing == Sharing::any && !plan.is_result &&
               view.size() == plan.count();
    };
    const auto form_of = [](const TensorPlan& plan) {
        return std::tie(plan.boxes, plan.order, plan.samples, plan.type);
    };
    return is_plain(a) && is_plain(b) && a.section() == b.section() &&
           form_of(a.plan()) == form_of(b.plan());
}

/// Merges tensors into earlier ones.
class Merges {
public:
    explicit Merges(const Program& program) : tensors_(program.tensors.size()) {
        for (Index place = 0; place < std::ssize(program.instructions); ++place) {
            for (const Use& use : program.instructions[place].uses()) {
                History& history = of(program.tensor_of(use));
                history.life = {history.life.empty() ? place : history.life.begin, place + 1};
                if (use.access != Access::read) history.writes.insert(place);
            }
        }
    }

    TensorId original(TensorId tensor) { return of(tensor).original.value_or(tensor); }

    /// The instruction at `place` makes `to` from `from`. They can be one tensor if that is the
    /// last use of `from`, or if `to` is a copy and neither changes while it lives.
    bool merge(TensorId from, TensorId to, Index place, bool is_copy) {
        History& source = of(original(from));
        History& result = of(to);
        if (from == to || result.life.begin != place) return false;
        const auto change = source.writes.upper_bound(place);
        const bool stay_equal = is_copy && result.writes.size() == 1 &&
                                (change == source.writes.end() || *change >= result.life.end);
        if (source.life.end != place + 1 && !stay_equal) return false;
        result.original = original(from);
        source.life.end = std::max(source.life.end, result.life.end);
        source.writes.merge(result.writes);
        return true;
    }

private:
    struct History {
        Range life;
        std::set<Index> writes;
        std::optional<TensorId> original;
    };

    History& of(TensorId tensor) { return tensors_[static_cast<std::size_t>(tensor)]; }

    std::vector<History> tensors_;
};

}  // namespace

void drop_copies(Program& program) {
    Merges merges(program);
    const auto is_merged = [&](const Use& use) {
        return merges.original(program.tensor_of(use)) != program.tensor_of(use);
    };
    const auto in_original = [&](const Use& use) {
        return program.add_view(
            {merges.original(program.tensor_of(use)), program[use.view].section});
    };
    Index place = -1;
    for (Instruction& instruction : std::exchange(program.instructions, {})) {
        ++place;
        const bool is_copy = instruction.as<CopyValues>() != nullptr;
        const InPlace task = in_place_of(program, instruction);
        const bool has_merged =
            std::any_of(task.inputs.begin(), task.inputs.end(), [&](const View& input) {
                return are_alike(input, task.output) &&
                       merges.merge(input.tensor(), task.output.tensor(), place, is_copy);
            });
        if (has_merged && is_copy) continue;
        const bool changes =
            std::any_of(instruction.uses().begin(), instruction.uses().end(), is_merged);
        program.instructions.push_back(changes ? instruction.with_views(in_original)
                                               : std::move(instruction));
    }
}

}  // namespace ganglion
