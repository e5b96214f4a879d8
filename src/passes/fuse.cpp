#include <set>

#include "passes/passes.hpp"

namespace ganglion {
namespace {

/// Which instructions read and write each tensor. One that updates a tensor does both.
class Hazards {
public:
    using Places = std::span<const std::size_t>;

    explicit Hazards(const Program& program)
        : readers_(program.tensors.size()), writers_(program.tensors.size()) {
        for (std::size_t place = 0; place < program.instructions.size(); ++place) {
            for (const Use& use : program.instructions[place].uses()) {
                const auto tensor = static_cast<std::size_t>(program.tensor_of(use));
                if (use.access != Access::write) readers_[tensor].push_back(place);
                if (use.access != Access::read) writers_[tensor].push_back(place);
            }
        }
    }

    /// Those from place `begin` up to `end`.
    Places readers(const View& view, std::size_t begin, std::size_t end) const {
        return among(readers_, view, begin, end);
    }
    Places writers(const View& view, std::size_t begin, std::size_t end) const {
        return among(writers_, view, begin, end);
    }

private:
    using Lists = std::vector<std::vector<std::size_t>>;

    static Places among(const Lists& lists, const View& view, std::size_t begin, std::size_t end) {
        const std::vector<std::size_t>& all = lists[static_cast<std::size_t>(view.tensor())];
        return {std::lower_bound(all.begin(), all.end(), begin),
                std::lower_bound(all.begin(), all.end(), end)};
    }

    Lists readers_;
    Lists writers_;
};

/// Fusing leaves out the rounding of the `values` that come before the function or its derivative.
/// In bfloat16, only ReLU gives the same bits without it.
bool can_fuse(ActivationFunction function, const View& values) {
    return !needs_input(function) &&
           (values.precision() == Precision::float32 || function.kind == Activation::relu);
}

/// Applies one rule to each task of a type. A rule returns whether it has made earlier instructions
/// do the task's work, and the task is then removed.
class Fuser {
public:
    explicit Fuser(Program& program) : program_(program) {}

    template <class Kind>
    void apply(bool (Fuser::*rule)(const Kind&)) {
        std::vector<bool> is_fused(all_.size());
        for (place_ = 0; place_ < all_.size(); ++place_) {
            if (all_[place_].communicates()) latest_message_ = place_;
            if (const auto* task = all_[place_].as<Kind>()) is_fused[place_] = (this->*rule)(*task);
        }
        std::erase_if(all_, [&](const Instruction& each) { return is_fused[&each - all_.data()]; });
    }

    /// A kernel that makes values applies their activation function before it stores them.
    bool activation(const ApplyActivation& later) {
        const View values = program_.view(later.output);
        if (values.tensor() != program_.view(later.input).tensor()) return false;
        return rewrite_makers(values, [&]<class Maker>(Maker& maker) -> std::optional<Task> {
            if constexpr (std::is_same_v<Maker, CopyValues>) {
                const Section all = values.section();
                if (program_.view(maker.to.data).section() != all ||
                    maker.from.stride != all.stride ||
                    view_of(maker.from.data).precision() != values.precision())
                    return {};
                return ApplyActivation{later.function, maker.from.data, later.output, later.count};
            } else if constexpr (requires { maker.activation; }) {
                if (!can_fuse(later.function, values)) return {};
                if constexpr (std::is_same_v<Maker, AddValues>) {
                    if (later.function.kind != Activation::relu ||
                        maker.sum.count() != values.size())
                        return {};
                }
                maker.activation = later.function.kind;
                return maker;
            }
            return {};
        });
    }

    /// A kernel that makes a gradient multiplies it by the activation function's derivative.
    bool derivative(const ActivationGradient& later) {
        const View gradient = program_.view(later.gradient);
        const View saved = program_.view(later.saved);
        const Hazards::Places makers = hazards_.writers(gradient, 0, place_);
        if (!can_fuse(later.function, gradient) || makers.empty() ||
            !hazards_.writers(saved, makers[0], place_).empty())
            return false;
        return rewrite_makers(gradient, [&]<class Maker>(Maker& maker) -> std::optional<Task> {
            if constexpr (requires { maker.fused_derivative; }) {
                maker.fused_derivative = later.function.kind;
                maker.saved = saved.part(view_of(maker.input_gradient).section());
                return maker;
            }
            return {};
        });
    }

    /// One pass over some rows of a matrix finds their gradient along with that of the input.
    bool weight_gradient(const DenseBackward& later) {
        const View weights = program_.view(later.weights.value);
        const std::tuple key{weights.tensor(), weights.section().offset, later.rows.begin,
                             later.rows.end};
        if (later.input_gradient != nullptr) input_gradients_[key] = place_;
        const auto found = input_gradients_.find(key);
        if (later.input_gradient != nullptr || found == input_gradients_.end()) return false;
        const std::size_t earlier = found->second;
        input_gradients_.erase(found);
        DenseBackward both = *all_[earlier].as<DenseBackward>();
        // Work that has been moved among messages stays there.
        if (program_.view(both.delta).tensor() != program_.view(later.delta).tensor() ||
            latest_message_ > earlier)
            return false;
        both.weights.gradient = later.weights.gradient;
        both.postponed = later.postponed;
        all_[earlier] = {both, all_[earlier].origin};
        return true;
    }

    /// A kernel that makes a parameter's whole gradient updates the parameter, and so a dense
    /// layer's gradient is never stored.
    bool update(const ApplyUpdates& later) {
        const UpdateTask& task = later.list[0];
        const View values = program_.view(task.slots.value);
        const View gradient = program_.view(task.slots.gradient);
        const Hazards::Places makers = hazards_.writers(gradient, 0, place_);
        if (values.plan().home != Home::parameter || gradient.plan().is_result || makers.empty() ||
            !hazards_.writers(program_.view(task.rule), makers[0], place_).empty() ||
            is_read_after_update(values, makers[0]))
            return false;
        return rewrite_makers(gradient, [&]<class Maker>(Maker& maker) -> std::optional<Task> {
            if constexpr (std::is_same_v<Maker, DenseBackward>) {
                maker.weights = slots_at(task.slots, maker.weights.gradient);
                maker.weights.gradient = {};
                maker.update = task.rule;
                return maker;
            } else if constexpr (std::is_same_v<Maker, SumRows>) {
                maker.parameter = slots_at(task.slots, maker.parameter.gradient);
                maker.update = task.rule;
                return maker;
            }
            return {};
        });
    }

private:
    View view_of(Out operand) const { return program_.view(operand); }
    View view_of(const Image& image) const { return program_.view(image.data); }

    /// The part of each array that corresponds to a part of the gradient.
    Slots slots_at(const Slots& all, Out gradient) const {
        const auto part = [&](Out array) {
            return view_of(array).part(view_of(gradient).section());
        };
        return {part(all.value), gradient, part(all.first), part(all.second)};
    }

    /// Whether anything would read values that a gradient's makers, from `first` on, had updated.
    bool is_read_after_update(const View& values, std::size_t first) const {
        std::map<Index, Index> rows_done;  // of each matrix, by its offset
        for (const std::size_t reader : hazards_.readers(values, first, place_)) {
            const auto* task = all_[reader].as<DenseBackward>();
            if (task == nullptr) return true;
            Index& done = rows_done[view_of(task->weights.value).section().offset];
            if (task->rows.begin < done) return true;
            if (!task->weight_rows().empty()) done = task->weight_rows().end;
        }
        return false;
    }

    /// Replaces each task that has written a tensor so far by what `rewrite` makes of it. It does
    /// nothing if that fails for one of them, or if the tensor has already been read.
    template <class Rewrite>
    bool rewrite_makers(const View& view, Rewrite rewrite) {
        const Hazards::Places makers = hazards_.writers(view, 0, place_);
        if (makers.empty() || !hazards_.readers(view, 0, place_).empty()) return false;
        std::vector<Task> tasks;
        for (const std::size_t maker : makers) {
            if (all_[maker].as<Task>() == nullptr) return false;
            Task copy = *all_[maker].as<Task>();
            const std::optional<Task> task = std::visit(rewrite, copy);
            if (!task) return false;
            tasks.push_back(*task);
        }
        for (std::size_t i = 0; i < makers.size(); ++i)
            all_[makers[i]] = {tasks[i], all_[makers[i]].origin};
        return true;
    }

    Program& program_;
    std::vector<Instruction>& all_ = program_.instructions;
    Hazards hazards_{program_};
    std::size_t place_ = 0;           ///< of the task that a rule is given
    std::size_t latest_message_ = 0;  ///< the place of the last one before it that communicates
    /// The latest instruction that finds an input's gradient, by its matrix and its rows.
    std::map<std::tuple<TensorId, Index, Index, Index>, std::size_t> input_gradients_;
};

/// Holds back the updates of small parameters, so that a GPU does many in one launch.
void batch_updates(Program& program) {
    constexpr Index enough_floats = Index{1} << 22;
    std::vector<Instruction> result;
    ApplyUpdates waiting;
    std::set<TensorId> waiting_values;
    Index floats = 0;
    const auto flush = [&](Index microbatch) {
        if (!waiting.list.empty())
            result.emplace_back(std::exchange(waiting, {}), Origin{Phase::update, {}, microbatch});
        waiting_values.clear();
        floats = 0;
    };
    const auto is_waited_for = [&](const Use& use) {
        return waiting_values.contains(program.tensor_of(use));
    };
    for (Instruction& instruction : program.instructions) {
        const Index microbatch = instruction.origin.microbatch;
        if (std::any_of(instruction.uses().begin(), instruction.uses().end(), is_waited_for))
            flush(microbatch);
        const auto* updates = instruction.as<ApplyUpdates>();
        const View values =
            updates != nullptr ? program.view(updates->list[0].slots.value) : View();
        if (!values || values.plan().home != Home::parameter) {
            result.push_back(std::move(instruction));
            continue;
        }
        waiting.list.push_back(updates->list[0]);
        waiting_values.insert(values.tensor());
        if ((floats += values.size()) >= enough_floats) flush(microbatch);
    }
    flush(program.step.microbatches() - 1);
    program.instructions = std::move(result);
}

}  // namespace

void fuse(Program& program) {
    Fuser(program).apply(&Fuser::activation);
    Fuser(program).apply(&Fuser::derivative);
    Fuser(program).apply(&Fuser::weight_gradient);
    Fuser(program).apply(&Fuser::update);
    if (program.step.backend == BackendKind::cuda) batch_updates(program);
}

}  // namespace ganglion
