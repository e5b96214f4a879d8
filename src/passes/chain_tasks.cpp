#include <algorithm>

#include "backend/chain.hpp"
#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// A set that is cheaper to make than a std::set. `plan` makes several for each instruction of each
/// rank.
class FewTensors {
public:
    void insert(TensorId tensor) {
        all_.reserve(16);
        all_.push_back(tensor);
    }
    bool contains(TensorId tensor) const { return std::ranges::find(all_, tensor) != all_.end(); }

private:
    std::vector<TensorId> all_;
};

/// The tensors that some instructions use.
struct UsedTensors {
    FewTensors read;
    FewTensors written;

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
                    (is_elementwise<Kind> && !can_follow(first)))
                    return;
                members.push_back(&first);
                made_.insert(output_.tensor());
                used_.add(program, first);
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
        return !members.empty() && std::ssize(members) < most_members && passed_ < most_passed &&
               members.back()->as<ChannelSums>() == nullptr;
    }

    /// Whether the next instruction is a small one that can run before the chain. A norm that has
    /// stored statistics finds its gains so, and can then follow.
    bool lets_pass(const Instruction& next) const {
        const auto* map = next.as<Map>();
        return map != nullptr && map->rows * map->columns < output_.size() && is_beside(next) &&
               !used_.conflicts_with(program_, next) && !in_the_way_.conflicts_with(program_, next);
    }

    /// Takes the next instruction into the chain, or else leaves it to run after the chain.
    bool takes(const Instruction& next) {
        if (!is_beside(next)) {
            passed_ = most_passed;
            return false;
        }
        const auto is_from_chain = [&](const Use& use) {
            return made_.contains(program_.tensor_of(use));
        };
        if (!can_follow(next) ||
            std::none_of(next.uses().begin(), next.uses().end(), is_from_chain) ||
            in_the_way_.conflicts_with(program_, next)) {
            in_the_way_.add(program_, next);
            ++passed_;
            return false;
        }
        members.push_back(&next);
        used_.add(program_, next);
        for (const Use& use : next.uses()) {
            if (use.access != Access::read) made_.insert(program_.tensor_of(use));
        }
        return true;
    }

    std::vector<const Instruction*> members;

private:
    // These limits keep the time of the pass linear.
    static constexpr Index most_members = 32;
    static constexpr Index most_passed = 16;

    /// Whether a view is a whole float32 tensor, with as many values as the first task's output.
    bool is_in_step(const View& view) const {
        return view.plan().type == ValueType::float32 && view.size() == view.plan().count() &&
               view.size() == output_.size() && view.size() > 0;
    }

    bool is_beside(const Instruction& next) const {
        return !next.communicates() && next.origin.strand == first_.origin.strand &&
               next.origin.microbatch == first_.origin.microbatch;
    }

    bool can_follow(const Instruction& instruction) const {
        const auto fits = [&]<class Kind>(const Kind& task) {
            if constexpr (is_elementwise<Kind>) {
                const auto [out, a, b, count, have_one_order] = values_of(task);
                return have_one_order && is_in_step(program_.view(out)) &&
                       is_in_step(program_.view(a)) &&
                       (b == nullptr || is_in_step(program_.view(b)));
            } else if constexpr (std::is_same_v<Kind, ChannelSums>) {
                return is_in_step(program_.view(task.x.data)) &&
                       !made_.contains(program_.view(task.centre).tensor());
            } else if constexpr (std::is_same_v<Kind, Map>) {
                return is_elementwise_map(task) &&
                       std::ranges::all_of(instruction.uses(), [&](const Use& use) {
                           return is_in_step({program_, program_[use.view]});
                       });
            }
            return false;
        };
        return instruction.as<Task>() != nullptr && std::visit(fits, *instruction.as<Task>());
    }

    Program& program_;
    const Instruction& first_;
    View output_;
    FewTensors made_;         ///< by the chain, a piece at a time
    UsedTensors used_;        ///< by the chain
    UsedTensors in_the_way_;  ///< what a follower must not disturb, or depend on
    Index passed_ = 0;        ///< the instructions that followers have to move before
};

}  // namespace

void chain_tasks(Program& program) {
    std::vector<Instruction> all = std::exchange(program.instructions, {});
    program.instructions.reserve(all.size());
    std::vector<bool> is_taken(all.size());
    for (std::size_t place = 0; place < all.size(); ++place) {
        if (is_taken[place]) continue;
        ChainMaker maker(program, all[place]);
        for (std::size_t next = place + 1; next < all.size() && maker.is_open(); ++next) {
            if (is_taken[next]) continue;
            const bool passes = maker.lets_pass(all[next]);
            if (passes) program.instructions.push_back(all[next]);
            is_taken[next] = passes || maker.takes(all[next]);
        }
        if (maker.members.size() > 1) {
            Chain chain;
            for (const Instruction* member : maker.members)
                chain.tasks.push_back(*member->as<Task>());
            program.instructions.emplace_back(std::move(chain), all[place].origin);
        } else {
            program.instructions.push_back(std::move(all[place]));
        }
    }
}

}  // namespace ganglion
