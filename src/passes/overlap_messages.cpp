// Every rank must start and finish its messages in an order that matches its peers'. So this pass
// goes by the instructions' origins, which all ranks share, and not by their views, which differ.
// Replicas must therefore keep backward instructions in the same layers, even one that is idle.

#include <list>

#include "passes/passes.hpp"

namespace ganglion {
namespace {

using Instructions = std::vector<Instruction>;

/// Splits the gradient of a dense layer's weights into what stays before the messages, and what
/// runs while they travel. Rows that stay can share one pass over the weights with the input's
/// gradient, so a CPU moves no more than cover the time of the messages.
void split_weight_gradient(const StepSetting& step, const Instruction& whole, Instructions& early,
                           Instructions& late) {
    constexpr Index enough_rows = 128;
    DenseBackward task = *whole.as<DenseBackward>();
    const bool sends_little = step.graph.layers[whole.origin.layer.value()].ghost();
    const Index moved = step.backend == BackendKind::cuda ? task.shape.rows
                        : sends_little                    ? 0
                                                          : enough_rows;
    const Range late_rows = intersect(task.rows, {task.shape.rows - moved, task.shape.rows});
    task.postponed = late_rows.size();
    if (!task.weight_rows().empty()) early.emplace_back(task, whole.origin);
    task.rows = late_rows;
    task.postponed = 0;
    if (!late_rows.empty()) late.emplace_back(task, whole.origin);
}

/// Computes a layer's parameters' gradients while the gradient of its input travels.
Instructions overlap_input_gradients(const StepSetting& step, Instructions plain) {
    Instructions result;
    result.reserve(plain.size());
    for (auto next = plain.begin(); next != plain.end();) {
        if (next->origin.phase != Phase::parameter_gradient) {
            result.push_back(std::move(*next++));
            continue;
        }
        Origin origin = next->origin;
        const auto is_elsewhere = [&](const Instruction& each) { return each.origin != origin; };
        const auto end = std::find_if(next, plain.end(), is_elsewhere);
        origin.phase = Phase::backward;
        const auto end_of_layer = std::find_if(end, plain.end(), is_elsewhere);
        const auto start =
            std::find_if(end, end_of_layer, std::mem_fn(&Instruction::starts_messages));
        Instructions late;
        for (; next != end; ++next) {
            if (start != end_of_layer && next->as<DenseBackward>() != nullptr) {
                split_weight_gradient(step, *next, result, late);
            } else {
                (start != end_of_layer ? late : result).push_back(std::move(*next));
            }
        }
        while (start != end_of_layer && next <= start) result.push_back(std::move(*next++));
        std::move(late.begin(), late.end(), std::back_inserter(result));
    }
    return result;
}

/// Spreads the strands among the layers that follow them, one round of messages at a time. Only a
/// few are under way at once, which bounds their buffers.
class StrandWeaver {
public:
    explicit StrandWeaver(const Program& program) : program_(program) {}

    Instructions weave(Instructions plain) {
        result_.reserve(plain.size());
        for (Instruction& instruction : plain) {
            if (instruction.origin.strand != 0) {
                queue(std::move(instruction));
            } else if (instruction.as<JoinStrands>() != nullptr) {
                while (!strands_.empty()) take_round();
            } else {
                note_layer(instruction.origin);
                result_.push_back(std::move(instruction));
            }
        }
        while (!strands_.empty()) take_round();
        return std::move(result_);
    }

private:
    struct Strand {
        std::size_t number;
        Instructions instructions{};
        std::size_t done = 0;
    };

    void queue(Instruction instruction) {
        const std::size_t number = instruction.origin.strand;
        if (strands_.empty() || strands_.back().number != number) {
            strands_.push_back({number});
            queued_floats_ += program_.strand_floats[number];
        }
        strands_.back().instructions.push_back(std::move(instruction));
    }

    /// The strands move on whenever the backward pass of a layer has ended. They go on while many
    /// are waiting, since their whole gradients are held until then.
    void note_layer(const Origin& origin) {
        // A stage that waited for its counterparts here would hold up the stages before it.
        if (program_.step.placement.pipelined()) return;
        if (backward_layer_ &&
            (origin.layer != backward_layer_ || origin.phase == Phase::recompute)) {
            backward_layer_.reset();
            take_round();
            while (queued_floats_ > 2 * floats_under_way_) take_round();
        }
        if (origin.phase == Phase::backward || origin.phase == Phase::parameter_gradient)
            backward_layer_ = origin.layer;
    }

    /// Takes each strand that there is room for up to the start of its next messages.
    void take_round() {
        Index room = floats_under_way_;
        for (auto strand = strands_.begin(); strand != strands_.end() && room > 0;) {
            auto& [number, instructions, done] = *strand;
            do {
                result_.push_back(std::move(instructions[done++]));
            } while (done < instructions.size() && !result_.back().starts_messages());
            if (done < instructions.size()) {
                room -= program_.strand_floats[number];
                ++strand;
            } else {
                queued_floats_ -= program_.strand_floats[number];
                strand = strands_.erase(strand);
            }
        }
    }

    const Program& program_;
    Index floats_under_way_ =
        2 * piece_floats(program_.step.backend, program_.step.placement.replicas.ranks());
    Index queued_floats_ = 0;
    std::list<Strand> strands_;
    std::optional<std::size_t> backward_layer_;  ///< whose backward pass is under way
    Instructions result_;
};

}  // namespace

void overlap_messages(Program& program) {
    program.instructions = StrandWeaver(program).weave(
        overlap_input_gradients(program.step, std::move(program.instructions)));
}

}  // namespace ganglion
