#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// The image that a task's windows read, if it is a convolution's.
Image* windowed_image(Task& task) {
    if (auto* forward = std::get_if<ConvForward>(&task)) return &forward->input;
    if (auto* adjoint = std::get_if<ConvInputGradient>(&task)) return &adjoint->delta;
    auto* weights = std::get_if<ConvWeightGradient>(&task);
    return weights != nullptr ? &weights->input : nullptr;
}

/// The tensor that an exchange copies, if that is a whole image on the only rank of its stage.
View copied_image(Program& program, const Exchange& exchange) {
    const Layout& to = exchange.route->to;
    if (exchange.route->is_sum || to.ranks() > 1 || to.shape.lines > 1 ||
        exchange.terms.size() != 1)
        return {};
    const View from = program.view(exchange.terms[0]);
    const auto is_image = [](const TensorPlan& plan) {
        return plan.order == Order::channels_last && plan.type == ValueType::float32 &&
               plan.boxes.size() == 1;
    };
    return is_image(from.plan()) && is_image(program.view(exchange.to).plan()) &&
                   from.plan().boxes[0] == whole(to.shape)
               ? from
               : View();
}

/// Whether an instruction has a tensor as the image under its windows, and as nothing else.
bool only_slides_over(const Program& program, const Instruction& instruction, TensorId tensor) {
    if (instruction.as<Task>() == nullptr) return false;
    Task task = *instruction.as<Task>();
    const Image* image = windowed_image(task);
    const auto names_it = [&](const Use& use) { return program.tensor_of(use) == tensor; };
    return image != nullptr && program[image->data.view()].tensor == tensor &&
           std::count_if(instruction.uses().begin(), instruction.uses().end(), names_it) == 1;
}

}  // namespace

void drop_padding(Program& program) {
    std::map<TensorId, View> originals;  // of the copies that can go
    std::multimap<TensorId, TensorId> copies;
    for (const Instruction& instruction : program.instructions) {
        if (const auto* start = instruction.as<StartExchange>()) {
            const View copy = program.view(start->to);
            const View original = copied_image(program, *start);
            if (original && !copy.plan().is_result) {
                originals.emplace(copy.tensor(), original);
                copies.emplace(original.tensor(), copy.tensor());
                continue;
            }
        }
        if (const auto* finish = instruction.as<FinishExchange>();
            finish != nullptr && originals.contains(program.view(finish->to).tensor()))
            continue;
        for (const Use& use : instruction.uses()) {
            const TensorId tensor = program.tensor_of(use);
            if (originals.contains(tensor) && !only_slides_over(program, instruction, tensor))
                originals.erase(tensor);
            if (use.access == Access::read) continue;
            for (auto [copy, end] = copies.equal_range(tensor); copy != end; ++copy)
                originals.erase(copy->second);
        }
    }
    const auto uses_copy = [&](const Use& use) {
        return originals.contains(program.tensor_of(use));
    };
    for (Instruction& instruction : std::exchange(program.instructions, {})) {
        if (std::none_of(instruction.uses().begin(), instruction.uses().end(), uses_copy)) {
            program.instructions.push_back(std::move(instruction));
        } else if (instruction.as<Task>() != nullptr) {
            Task task = *instruction.as<Task>();
            Image& image = *windowed_image(task);
            image = originals.at(program[image.data.view()].tensor).image();
            program.instructions.emplace_back(task, instruction.origin);
        }
    }
}

}  // namespace ganglion
