// A program as text. Each line is an instruction: what it writes, its name, and what it reads. An
// operand that is both read and written stands on both sides.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "job/names.hpp"
#include "program/program.hpp"

namespace ganglion {
namespace {

constexpr auto phase_names = words("input", "forward", "loss", "recompute", "backward",
                                   "parameter gradients", "pipeline", "totals", "update");
constexpr auto type_names = words("float32", "bfloat16", "int32", "record");
constexpr auto peer_names = words("rank", "replica", "stage");

std::string task_name(const auto& task) { return task.name; }
std::string task_name(const Map& task) {
    return std::visit([](const auto& formula) { return formula.name; }, task.formula);
}
std::string task_name(const Fold& task) {
    return std::visit([](const auto& formula) { return "fold_" + task_name(formula); },
                      task.formula);
}

/// The settings that a task's operands do not show.
std::string details_of(const auto& task) {
    std::string text;
    const auto add = [&](const char* label, Activation kind) {
        if (kind != Activation::identity) text += fmt::format(" {}{}", label, name_of(kind));
    };
    if constexpr (requires { task.postponed; }) {
        if (task.rows.size() < task.shape.rows)
            text += fmt::format(" rows {}:{}", task.rows.begin, task.rows.end);
        if (task.postponed > 0 && task.postponed < task.rows.size())
            text += fmt::format(" without the weights of the last {}", task.postponed);
    }
    if constexpr (requires { task.leaves(); })
        text += fmt::format(
            " {}x{} of {} in {}", task.rows(), task.columns(), counted(task.terms, "term"),
            task.leaves() == 1 ? "1 leaf" : fmt::format("{} leaves", task.leaves()));
    if constexpr (requires { task.function; }) add("", task.function.kind);
    if constexpr (requires { task.activation; }) add("then ", task.activation);
    if constexpr (requires { task.fused_derivative; })
        add("then the derivative of ", task.fused_derivative);
    return text;
}

std::string heading_of(const Program& program, const Origin& origin) {
    std::string heading(phase_names[static_cast<std::size_t>(origin.phase)]);
    if (origin.layer) heading += " of " + program.step.graph.layers[*origin.layer].name;
    if (program.step.microbatches() > 1)
        heading += fmt::format(", microbatch {}", origin.microbatch + 1);
    return heading;
}

class Printer {
public:
    explicit Printer(const Program& program) : program_(program) {}

    std::string print() {
        for (const Instruction& instruction : program_.instructions) {
            origin_ = &instruction.origin;
            std::visit([&](const auto& operation) { print(instruction, operation); },
                       instruction.operation());
        }
        return text_;
    }

private:
    void print(const Instruction& instruction, const auto& /*call*/) {
        const InstructionWords words = words_for(program_, instruction);
        print_call(instruction, words.name, words.details);
    }
    void print(const Instruction& instruction, const Chain& chain) {
        for (const Task& task : chain.tasks) {
            print({task, instruction.origin}, task);
            indent_ = "    and ";
        }
        indent_ = "  ";
    }
    void print(const Instruction& instruction, const StartExchange& exchange) {
        print_call(instruction, exchange.route->is_sum ? "start_sum" : "start_gather");
    }
    void print(const Instruction& /*instruction*/, const FinishExchange& exchange) {
        add_line("finish " + text_of(exchange.to.view()));
    }
    void print(const Instruction& /*instruction*/, const StartMessages& list) {
        const std::string_view peer = peer_names[static_cast<std::size_t>(list.peers)];
        for (const Message& each : nonempty(list.sends))
            add_line(fmt::format("send {} to {} {}", text_of(each.data.view()), peer, each.peer));
        for (const Message& each : nonempty(list.receives))
            add_line(fmt::format("{} = receive from {} {}", declared(each.data.view()), peer,
                                 each.peer));
    }
    void print(const Instruction& instruction, const FinishMessages& /*list*/) {
        std::vector<std::string> names;
        for (const Use& use : instruction.uses()) {
            if (program_[use.view].section.count() == 0) continue;
            const std::string& name = name_of_tensor(program_.tensor_of(use));
            if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(name);
        }
        if (!names.empty()) add_line(fmt::format("wait for {}", fmt::join(names, ", ")));
    }
    void print(const Instruction& /*instruction*/, const JoinStrands& /*join*/) {
        add_line("join the strands");
    }

    std::vector<Message> nonempty(std::vector<Message> messages) const {
        std::erase_if(messages, [&](const Message& each) {
            return program_[each.data.view()].section.count() == 0;
        });
        return messages;
    }

    void print_call(const Instruction& instruction, const std::string& name,
                    const std::string& details = "") {
        std::vector<std::string> read;
        std::vector<std::string> written;
        for (const auto& [view, access, widening] : instruction.uses()) {
            if (access != Access::write) read.push_back(text_of(view));
            if (access != Access::read) written.push_back(declared(view));
        }
        add_line(fmt::format("{} = {}({}){}", fmt::join(written, ", "), name, fmt::join(read, ", "),
                             details));
    }

    void add_line(const std::string& line) {
        const std::string heading = heading_of(program_, *origin_);
        if (heading != heading_) text_ += (heading_ = heading) + ":\n";
        text_ += indent_ + line + "\n";
    }

    /// Tensors of one name, such as those of different microbatches, are told apart by a number.
    const std::string& name_of_tensor(TensorId id) {
        std::string& name = names_[id];
        if (!name.empty()) return name;
        const TensorPlan& plan = program_[id];
        if (plan.role == nullptr) return name = fmt::format("t{}", ++counts_["t"]);
        name = (plan.layer != nullptr ? plan.layer->name + "." : "") + plan.role + plan.suffix;
        if (const Index count = ++counts_[name]; count > 1) name += fmt::format("#{}", count);
        return name;
    }

    /// A part of a tensor is [first:end] in values, or [first: its sizes] if it has gaps.
    std::string text_of(ViewId view) {
        const auto& [tensor, section] = program_[view];
        std::string name = name_of_tensor(tensor);
        if (section.count() == program_[tensor].count()) return name;
        if (section.is_packed(program_[tensor].order))
            return fmt::format("{}[{}:{}]", name, section.offset, section.offset + section.count());
        return fmt::format("{}[{}: {}]", name, section.offset, fmt::join(section.size, "x"));
    }

    /// The first time that a step's tensor is written, its type and shape follow it.
    std::string declared(ViewId view) {
        const TensorPlan& plan = program_[program_[view].tensor];
        if (plan.home != Home::step || names_.contains(program_[view].tensor)) return text_of(view);
        std::vector<Index> shape{size_of(plan.boxes)};
        if (plan.boxes.size() == 1 && plan.boxes[0].size() > plan.boxes[0].channels.size())
            shape = {plan.boxes[0].channels.size(), plan.boxes[0].rows.size(),
                     plan.boxes[0].columns.size()};
        if (plan.samples > 1) shape.push_back(plan.samples);
        const bool is_whole = program_[view].section.count() == plan.count();
        return fmt::format("{}{} {}[{}]", text_of(view), is_whole ? ":" : " of",
                           type_names[static_cast<std::size_t>(plan.type)], fmt::join(shape, "x"));
    }

    const Program& program_;
    const Origin* origin_ = nullptr;
    std::map<TensorId, std::string> names_;
    std::map<std::string, Index> counts_;
    std::string heading_;
    const char* indent_ = "  ";
    std::string text_;
};

}  // namespace

InstructionWords words_for(const Program& program, const Instruction& instruction) {
    InstructionWords words{heading_of(program, instruction.origin), "wait", ""};
    if (const std::span<const Task> tasks = instruction.tasks(); !tasks.empty()) {
        words.name = std::visit([](const auto& each) { return task_name(each); }, tasks[0]);
        words.details = std::visit([](const auto& each) { return details_of(each); }, tasks[0]);
        for (const Task& task : tasks.subspan(1)) words.details += " and " + to_text(task);
    } else if (const auto* load = instruction.as<Load>()) {
        words.name = std::visit([](const auto& feed) { return feed.name; }, load->feed);
    } else if (const auto* call = instruction.as<HostCall>()) {
        words.name = call->name;
        words.details = " on the host";
    } else if (instruction.starts_messages()) {
        words.name = "start_messages";
    }
    return words;
}

std::string to_text(const Program& program) { return Printer(program).print(); }

std::string to_text(const Task& task) {
    return std::visit([](const auto& each) { return task_name(each) + details_of(each); }, task);
}

}  // namespace ganglion
