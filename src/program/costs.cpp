#include "program/costs.hpp"

namespace ganglion {
namespace {

double real_product(auto... factors) { return (static_cast<double>(factors) * ...); }

/// `terms` multiply-adds, in leaves of `leaf`.
Work products(double terms, Index leaf) { return {terms, terms / static_cast<double>(leaf)}; }

/// Most tasks are bound by memory, so that their arithmetic does not count.
Work arithmetic_of(const auto& /*task*/) { return {}; }

Work arithmetic_of(const DenseForward& task) {
    return products(real_product(task.shape.rows, task.shape.columns, task.samples),
                    task.input_grain);
}

Work arithmetic_of(const DenseBackward& task) {
    const double row = real_product(task.shape.columns, task.samples);
    const Work inputs = products(
        real_product(row, task.input_gradient != nullptr ? task.rows.size() : 0), task.grain);
    const Work weights = products(real_product(row, task.weight_rows().size()), task.sample_grain);
    return {inputs.multiply_adds + weights.multiply_adds, inputs.leaves + weights.leaves};
}

Work arithmetic_of(const ConvForward& task) {
    return products(
        real_product(task.output.size(), task.input.channels() / task.groups, task.window.area()),
        input_leaf);
}

Work arithmetic_of(const ConvInputGradient& task) {
    const auto& [rows, lines, columns] = task.window;
    return products(
        real_product(task.input_gradient.size(), task.filters.size(), task.window.area()) /
            real_product(rows.stride, lines.stride, columns.stride),
        task.grain * task.window.area());
}

Work arithmetic_of(const ConvWeightGradient& task) {
    return products(real_product(task.out.rows.size(), task.delta.row_stride(),
                                 task.input.channels() / task.groups, task.window.area()),
                    task.out.sample_grain);
}

Work arithmetic_of(const RoundedProduct& task) {
    return products(real_product(task.batches(), task.rows(), task.columns(), task.terms),
                    task.leaf());
}

/// That many products of the size of the scores.
Work score_products(const auto& task, Index count) {
    const double keys =
        std::min(real_product(task.length) / (task.causal ? 2 : 1), real_product(task.window));
    return {real_product(count, task.heads(), task.tokens(), task.size, keys)};
}

Work arithmetic_of(const AttentionForward& task) { return score_products(task, 2); }
Work arithmetic_of(const AttentionBackward& task) { return score_products(task, 5); }
Work arithmetic_of(const RoundedAttentionForward& task) { return score_products(task, 2); }
Work arithmetic_of(const RoundedAttentionBackward& task) { return score_products(task, 7); }

/// The share of a view that a task touches. One that takes only some rows of a matrix is still
/// given a view of all of them.
double share_of(const Instruction& instruction, const Use& use) {
    const auto* task = std::get_if<DenseBackward>(instruction.tasks().data());
    if (task == nullptr) return 1;
    const auto& [value, gradient, first, second] = task->weights;
    const auto is = [&](auto... operands) { return ((operands.view() == use.view) || ...); };
    if (!is(value, gradient, first, second, task->delta)) return 1;
    const Range rows = is(value, task->delta) ? task->rows : task->weight_rows();
    return real_product(rows.size()) / real_product(task->shape.rows);
}

}  // namespace

Work work_of(const Program& program, const Instruction& instruction) {
    Work work;
    if (!instruction.tasks().empty()) {
        // Only the first task of a chain can be a product.
        work = std::visit([](const auto& each) { return arithmetic_of(each); },
                          instruction.tasks()[0]);
    } else if (const auto* call = instruction.as<HostCall>()) {
        work.multiply_adds = call->multiply_adds;
    } else {
        return {};
    }
    const std::vector<Use>& uses = instruction.uses();
    for (auto use = uses.begin(); use != uses.end(); ++use) {
        // An array that several operands name passes through memory only once.
        const auto is_same = [&](const Use& other) {
            return program[other.view] == program[use->view];
        };
        const auto changes = [&](const Use& other) {
            return is_same(other) && other.access != Access::read;
        };
        if (std::any_of(uses.begin(), use, is_same)) continue;
        const double bytes = real_product(program.bytes_of(use->view), share_of(instruction, *use));
        const bool is_written = std::any_of(use, uses.end(), changes);
        work.bytes += is_written && use->access != Access::write ? 2 * bytes : bytes;
        (is_written ? work.bytes_written : work.bytes_only_read) += bytes;
    }
    return work;
}

double program_bytes(const Program& program) {
    double floats = 0;
    for (const ParameterLayout& parameter : program.step.parameters) {
        const Index arrays = parameter.trained() ? program.step.goal.optimizer_arrays : 0;
        floats += real_product(parameter.floats()) + real_product(parameter.shard_floats, arrays);
    }
    for (const BufferPlan& buffer : program.buffers) floats += real_product(buffer.floats);
    floats += real_product(2, program.block_floats());  // for this step and the next
    // A rank receives about as many terms of a sum as it sends, and all sums share that buffer.
    Index arriving = 0;
    for (const Instruction& instruction : program.instructions) {
        const auto* exchange = instruction.as<StartExchange>();
        if (exchange == nullptr || exchange->route->from.join == Terms::Join::copy) continue;
        Index sent = 0;
        for (const Operand<void> term : exchange->terms)
            sent += program[term.view()].section.count();
        arriving = std::max(arriving, sent);
    }
    // With its tensors and views. It matters in a step of thousands of microbatches.
    constexpr Index instruction_bytes = 1400;
    return (floats + real_product(arriving)) * sizeof(float) +
           real_product(program.instructions.size(), instruction_bytes);
}

}  // namespace ganglion
