#include <set>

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

/// The result of an exchange that only convolutions read.
struct PaddedCopy {
    View copy;
    View original;  ///< this rank's part, if that is one image
    bool can_go;    ///< the original can stand for it
};

std::optional<PaddedCopy> copy_made_by(Program& program, const Exchange& exchange) {
    const Layout& to = exchange.route->to;
    const View copy = program.view(exchange.to);
    if (exchange.route->is_sum || to.shape.lines > 1 || !copy.plan().is_float_image() ||
        copy.plan().is_result)
        return {};
    const View from = exchange.terms.size() == 1 ? program.view(exchange.terms[0]) : View();
    if (!from || !from.plan().is_float_image()) return PaddedCopy{copy, {}, false};
    return PaddedCopy{copy, from, to.ranks() == 1 && from.plan().boxes[0] == whole(to.shape)};
}

/// Takes the padding out of a copy's box. If that overlaps the original, it grows to hold all of
/// it, for embed_bands().
void trim(const PaddedCopy& padded) {
    TensorPlan& plan = padded.copy.plan();
    Box box = intersect(plan.boxes[0], plan.inside);
    if (box.size() == 0) return;
    if (const Box own = padded.original ? padded.original.plan().boxes[0] : Box{};
        own.channels == box.channels && intersect(own, box).size() > 0) {
        const auto both = [](Range a, Range b) {
            return Range{std::min(a.begin, b.begin), std::max(a.end, b.end)};
        };
        box = {box.channels, both(box.rows, own.rows), both(box.columns, own.columns)};
    }
    plan.boxes = {box};
    plan.sharing = Sharing::any;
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

std::map<TensorId, PaddedCopy> find_padded_copies(Program& program) {
    std::map<TensorId, PaddedCopy> copies;
    std::multimap<TensorId, TensorId> copies_of;
    std::set<TensorId> seen{TensorId::none};
    for (const Instruction& instruction : program.instructions) {
        const Exchange* exchange = instruction.exchange();
        const TensorId result =
            exchange != nullptr ? program.view(exchange->to).tensor() : TensorId::none;
        if (exchange != nullptr && !seen.contains(result)) {
            if (const auto made = copy_made_by(program, *exchange)) {
                copies.emplace(result, *made);
                copies_of.emplace(made->original.tensor(), result);
            }
        }
        for (const Use& use : instruction.uses()) {
            const TensorId tensor = program.tensor_of(use);
            seen.insert(tensor);
            // An exchange that works in place also reads its result.
            const bool fills_it = tensor == result && use.access == Access::write;
            if (!fills_it && copies.contains(tensor) &&
                !only_slides_over(program, instruction, tensor))
                copies.erase(tensor);
            if (use.access == Access::read) continue;
            for (auto [each, end] = copies_of.equal_range(tensor); each != end; ++each) {
                if (copies.contains(each->second)) copies.at(each->second).can_go = false;
            }
        }
    }
    return copies;
}

}  // namespace

void drop_padding(Program& program) {
    if (std::ranges::none_of(program.tensors, &TensorPlan::is_float_image)) return;
    const std::map<TensorId, PaddedCopy> copies = find_padded_copies(program);
    for (const auto& [tensor, padded] : copies) {
        if (!padded.can_go) trim(padded);
    }
    const auto is_copy = [&](const Use& use) { return copies.contains(program.tensor_of(use)); };
    const auto whole_copy = [&](const Use& use) {
        return is_copy(use) ? Operand<void>(program.view(program.tensor_of(use))).view() : use.view;
    };
    for (Instruction& instruction : std::exchange(program.instructions, {})) {
        const auto use = std::ranges::find_if(instruction.uses(), is_copy);
        if (use == instruction.uses().end()) {
            program.instructions.push_back(std::move(instruction));
            continue;
        }
        const TensorId tensor = program.tensor_of(*use);
        const PaddedCopy& padded = copies.at(tensor);
        if (instruction.as<Task>() != nullptr) {
            Task task = *instruction.as<Task>();
            *windowed_image(task) =
                (padded.can_go ? padded.original : program.view(tensor)).image();
            program.instructions.emplace_back(task, instruction.origin);
        } else if (!padded.can_go) {
            program.instructions.push_back(instruction.with_views(whole_copy));
        }
    }
}

}  // namespace ganglion
