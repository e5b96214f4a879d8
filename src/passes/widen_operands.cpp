#include "passes/passes.hpp"
#include "program/builder.hpp"

namespace ganglion {
namespace {

/// A view in bfloat16 that one instruction uses, and the copy in float32 that takes its place.
struct WideCopy {
    ViewId stored;
    View wide;
    bool is_read = false;
    bool is_written = false;
};

bool needs_copy(const Program& program, const Use& use) {
    const bool is_on_cpu = program.step.backend != BackendKind::cuda;
    return program[program.tensor_of(use)].type == ValueType::bfloat16 &&
           (use.widening == Widening::always || (use.widening == Widening::on_cpu && is_on_cpu));
}

void add_with_copies(ProgramBuilder& builder, const Instruction& instruction) {
    Program& program = builder.program;
    std::vector<WideCopy> copies;
    Instruction widened = instruction.with_views([&](const Use& use) {
        if (!needs_copy(program, use)) return use.view;
        // A kernel that works in place must still find one array in both of its operands.
        auto copy = std::find_if(copies.begin(), copies.end(), [&](const WideCopy& other) {
            return program[other.stored] == program[use.view];
        });
        if (copy == copies.end())
            copy =
                copies.insert(copy, {use.view, builder.scratch(program[use.view].section.count())});
        copy->is_read |= use.access != Access::write;
        copy->is_written |= use.access != Access::read;
        const Out wide = copy->wide;
        return wide.view();
    });
    builder.origin = instruction.origin;
    for (const WideCopy& copy : copies) {
        if (copy.is_read) builder.copy({program, program[copy.stored]}, copy.wide);
    }
    program.instructions.push_back(std::move(widened));
    for (const WideCopy& copy : copies) {
        if (copy.is_written) builder.copy(copy.wide, {program, program[copy.stored]});
    }
}

}  // namespace

void widen_operands(Program& program) {
    if (program.step.graph.model.precision == Precision::float32) return;
    ProgramBuilder builder(program);
    for (const Instruction& instruction : std::exchange(program.instructions, {}))
        add_with_copies(builder, instruction);
}

}  // namespace ganglion
