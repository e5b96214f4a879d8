#include "passes/passes.hpp"

namespace ganglion {

void drop_unread(Program& program) {
    std::vector<bool> is_read(program.tensors.size());
    const auto is_wanted = [&](const Use& use) {
        const TensorId tensor = program.tensor_of(use);
        return use.access != Access::read && program[use.view].section.count() > 0 &&
               (program[tensor].home != Home::step || program[tensor].is_result ||
                is_read[static_cast<std::size_t>(tensor)]);
    };
    // Going backward, every reader is seen before the instructions that it depends on.
    std::vector<Instruction>& all = program.instructions;
    auto first_kept = all.end();
    for (auto each = all.end(); each != all.begin();) {
        const std::vector<Use>& uses = (--each)->uses();
        if (!each->communicates() && std::none_of(uses.begin(), uses.end(), is_wanted)) continue;
        for (const Use& use : uses) {
            if (use.access != Access::write)
                is_read[static_cast<std::size_t>(program.tensor_of(use))] = true;
        }
        if (--first_kept != each) *first_kept = std::move(*each);
    }
    all.erase(all.begin(), first_kept);
}

}  // namespace ganglion
