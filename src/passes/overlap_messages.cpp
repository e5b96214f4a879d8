// All ranks must start their messages in one order, as Carrier explains. So this pass goes by the
// instructions' origins, which all ranks share, and not by their views, which differ. Replicas must
// therefore keep backward instructions in the same layers, even one that is idle.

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
        // Messages of the parameters' gradients, and what follows them, come after all of these.
        const auto own_messages = std::find_if(next, end, std::mem_fn(&Instruction::communicates));
        Instructions late;
        for (; next != own_messages; ++next) {
            if (start != end_of_layer && next->as<DenseBackward>() != nullptr) {
                split_weight_gradient(step, *next, result, late);
            } else {
                (start != end_of_layer ? late : result).push_back(std::move(*next));
            }
        }
        const auto append = [&](auto first, auto last) {
            std::move(first, last, std::back_inserter(result));
        };
        const auto after_start = start != end_of_layer ? start + 1 : end;
        const auto after_finish =
            std::find_if(std::reverse_iterator(end_of_layer), std::reverse_iterator(after_start),
                         std::mem_fn(&Instruction::communicates))
                .base();
        append(end, after_start);
        append(late.begin(), late.end());
        append(after_start, after_finish);
        append(own_messages, end);
        next = after_finish;
    }
    return result;
}

/// Spreads the strands among the layers that follow them, one round of messages at a time. Only a
/// few are under way at once, which bounds their buffers.
class StrandWeaver {
public:
    explicit StrandWeaver(Program& program) : program_(program) {}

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
        std::optional<std::size_t> list{};  ///< that has its latest messages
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
        if (step_.coordinates.stage > 0) return;
        if (backward_layer_ &&
            (origin.layer != backward_layer_ || origin.phase == Phase::recompute)) {
            if (covers_a_round(step_.graph.layers[*backward_layer_])) take_round();
            backward_layer_.reset();
            while (queued_floats_ > 2 * floats_under_way_) take_round();
        }
        if (origin.phase == Phase::backward || origin.phase == Phase::parameter_gradient)
            backward_layer_ = origin.layer;
    }

    /// A GPU would be done with a layer that has no products long before the messages.
    bool covers_a_round(const GraphNode& layer) const {
        return step_.backend != BackendKind::cuda || layer.fan_in > 0;
    }

    /// Takes each strand that there is room for up to the start of its next messages. The strands
    /// of one layer share a list, since each list has a cost of its own.
    void take_round() {
        Index room = floats_under_way_;
        for (auto strand = strands_.begin(); strand != strands_.end() && room > 0;) {
            if (gathered_ && gathered_origin_.layer != strand->instructions[0].origin.layer)
                start_gathered();
            if (advance(*strand)) {
                room -= program_.strand_floats[strand->number];
                ++strand;
            } else {
                queued_floats_ -= program_.strand_floats[strand->number];
                strand = strands_.erase(strand);
            }
        }
        start_gathered();
    }

    /// Returns whether the strand has come to more messages, and not to its end.
    bool advance(Strand& strand) {
        if (auto finish = finishes_.extract(strand.list))
            result_.push_back(std::move(finish.mapped()));
        while (strand.done < strand.instructions.size()) {
            Instruction& next = strand.instructions[strand.done++];
            if (const auto* start = next.as<StartMessages>()) {
                strand.list = gather(*start, next.origin);
                return true;
            }
            if (next.as<FinishMessages>() == nullptr) result_.push_back(std::move(next));
        }
        return false;
    }

    /// Returns the number of the list that the messages have joined.
    std::size_t gather(const MessageList& list, const Origin& origin) {
        if (!gathered_) {
            gathered_ = MessageList{list.peers, list.number, {}, {}};
            gathered_origin_ = origin;
        }
        MessageList& all = *gathered_;
        all.sends.insert(all.sends.end(), list.sends.begin(), list.sends.end());
        all.receives.insert(all.receives.end(), list.receives.begin(), list.receives.end());
        return all.number;
    }

    void start_gathered() {
        if (!gathered_) return;
        result_.emplace_back(StartMessages{*gathered_}, gathered_origin_);
        finishes_.try_emplace(gathered_->number, FinishMessages{*gathered_}, gathered_origin_);
        gathered_.reset();
    }

    Program& program_;
    const StepSetting& step_ = program_.step;
    /// A GPU keeps the gradients of several layers under way, so that it never has to wait for one.
    Index floats_under_way_ = (step_.backend == BackendKind::cuda ? 8 : 2) *
                              piece_floats(step_.backend, step_.placement.replicas.ranks());
    std::optional<MessageList> gathered_;  ///< of this round, and not yet started
    Origin gathered_origin_;
    std::map<std::optional<std::size_t>, Instruction> finishes_;  ///< of the lists under way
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
