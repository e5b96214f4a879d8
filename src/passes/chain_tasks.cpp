#include <set>

#include "backend/chain.hpp"
#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// The tensors that some instructions use.
struct UsedTensors {
    std::set<TensorId> read;
    std::set<TensorId> written;

    void add(const Program& program, const Instruction& instruction) {
        for (const Use& use : instruction.uses())
            (use.access == Access::read ? read : written).insert(program.tensor_of(use));
    }

    /// Whether it matters which of them and an instruction comes first.
    bool conflicts_with(const Program& program, const Instruction& instruction) const {
        return std::any_of(instruction.uses().begin(), instruction.uses().end(),
                           [&](const Use& use) {
                               const TensorId tensor = program.tensor_of(use);
                               return written.contains(tensor) ||
                                      (use.access != Access::read && read.contains(tensor));
                           });
    }
};

/// Gathers the followers of one instruction.
class ChainMaker {
public:
    ChainMaker(Program& program, const Instruction& first) : program_(program), first_(first) {
        if (first.as<Task>() == nullptr) return;
        const auto start = [&]<class Kind>(const Kind& task) {
            if constexpr (leads_chain<Kind> || is_elementwise<Kind>) {
                output_ = program.view(output_of(task));
                if (!output_ || !is_in_step(output_) ||
                    (is_elementwise<Kind> && !is_all_in_step(first)))
                    return;
                chain.tasks.push_back(*first.as<Task>());
                made_.insert(output_.tensor());
                // A product reads its operands at other places than the one that it writes.
                for (const Use& use : first.uses()) {
                    if (leads_chain<Kind> && program.tensor_of(use) != output_.tensor())
                        (use.access == Access::read ? in_the_way_.read : in_the_way_.written)
                            .insert(program.tensor_of(use));
                }
            }
        };
        std::visit(start, *first.as<Task>());
    }

    /// Whether a later instruction may still join.
    bool is_open() const {
        return !chain.tasks.empty() && passed_ < most_passed &&
               !std::holds_alternative<ChannelSums>(chain.tasks.back());
    }

    /// Takes the next instruction into the chain, or else leaves it to run after the chain.
    bool takes(const Instruction& next) {
        if (next.communicates() || next.origin.strand != first_.origin.strand ||
            next.origin.microbatch != first_.origin.microbatch) {
            passed_ = most_passed;
            return false;
        }
        const auto is_made = [&](const Use& use) {
            return made_.contains(program_.tensor_of(use));
        };
        if (!can_follow(next) || std::none_of(next.uses().begin(), next.uses().end(), is_made) ||
            in_the_way_.conflicts_with(program_, next)) {
            in_the_way_.add(program_, next);
            ++passed_;
            return false;
        }
        chain.tasks.push_back(*next.as<Task>());
        for (const Use& use : next.uses()) {
            if (use.access != Access::read) made_.insert(program_.tensor_of(use));
        }
        return true;
    }

    Chain chain;

private:
    static constexpr Index most_passed = 16;  ///< which keeps the pass linear

    /// Whether a view is a whole float32 tensor, with as many values as the first task's output.
    bool is_in_step(const View& view) const {
        return view.plan().type == ValueType::float32 && view.size() == view.plan().count() &&
               view.size() == output_.size() && view.size() > 0;
    }

    bool is_all_in_step(const Instruction& instruction) const {
        const auto* add = instruction.as<AddValues>();
        if (add != nullptr &&
            (add->a.stride != add->sum.stride || add->b.stride != add->sum.stride))
            return false;
        return std::all_of(instruction.uses().begin(), instruction.uses().end(),
                           [&](const Use& use) {
                               return is_in_step({program_, program_[use.view]});
                           });
    }

    bool can_follow(const Instruction& instruction) const {
        if (const auto* sums = instruction.as<ChannelSums>())
            return is_in_step(program_.view(sums->x.data)) &&
                   !made_.contains(program_.view(sums->centre).tensor());
        if (const auto* map = instruction.as<Map>())
            return is_elementwise_map(*map) && is_all_in_step(instruction);
        const auto* task = instruction.as<Task>();
        return task != nullptr &&
               std::visit([]<class Kind>(const Kind&) { return is_elementwise<Kind>; }, *task) &&
               is_all_in_step(instruction);
    }

    Program& program_;
    const Instruction& first_;
    View output_;
    std::set<TensorId> made_;  ///< by the chain, a piece at a time
    UsedTensors in_the_way_;   ///< what a follower must not disturb, or depend on
    Index passed_ = 0;         ///< the instructions that followers have to move before
};

}  // namespace

void chain_tasks(Program& program) {
    std::vector<Instruction> all = std::exchange(program.instructions, {});
    std::vector<bool> is_taken(all.size());
    for (std::size_t place = 0; place < all.size(); ++place) {
        if (is_taken[place]) continue;
        ChainMaker maker(program, all[place]);
        for (std::size_t next = place + 1; next < all.size() && maker.is_open(); ++next)
            is_taken[next] = is_taken[next] || maker.takes(all[next]);
        if (maker.chain.tasks.size() > 1) {
            program.instructions.emplace_back(std::move(maker.chain), all[place].origin);
        } else {
            program.instructions.push_back(std::move(all[place]));
        }
    }
}

}  // namespace ganglion
