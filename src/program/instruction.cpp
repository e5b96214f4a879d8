#include "program/instruction.hpp"

namespace ganglion {
namespace {

void visit_operands(Operation& operation, const std::function<ViewId(const Use&)>& visit) {
    const OperandVisitor visitor([&](const Use& use) {
        return OperandVisitor::Replacement{static_cast<std::uintptr_t>(visit(use))};
    });
    std::visit([&](auto& each) { each.operands(visitor); }, operation);
}

}  // namespace

Instruction::Instruction(Operation operation, Origin its_origin) : origin(its_origin) {
    uses_.reserve(4);
    visit_operands(operation, [this](const Use& use) {
        uses_.push_back(use);
        return use.view;
    });
    operation_ = std::make_shared<const Operation>(std::move(operation));
}

std::span<const Task> Instruction::tasks() const {
    if (const auto* chain = as<Chain>()) return chain->tasks;
    return {as<Task>(), as<Task>() != nullptr ? 1U : 0U};
}

bool Instruction::communicates() const {
    if (const auto* call = as<HostCall>()) return call->tree.has_value();
    return tasks().empty() && as<Load>() == nullptr;
}

Instruction Instruction::with_views(const std::function<ViewId(const Use&)>& replace) const {
    Operation changed = *operation_;
    visit_operands(changed, replace);
    return {std::move(changed), origin};
}

}  // namespace ganglion
