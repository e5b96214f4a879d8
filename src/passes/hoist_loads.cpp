#include "passes/passes.hpp"

namespace ganglion {

void hoist_loads(Program& program) {
    std::erase_if(program.instructions, [&](const Instruction& instruction) {
        const auto* load = instruction.as<Load>();
        if (load == nullptr) return false;
        const TensorId tensor = program[load->to.view()].tensor;
        const Index start = round_up(program.block_floats(), 4);  // for loads of 16 bytes
        program[tensor].home = Home::fed;
        program.block.push_back({load->feed, tensor, {start, start + load->floats}});
        return true;
    });
}

}  // namespace ganglion
