// The calls of Layer that give every rank a whole tensor, in the form that a file would have.

#include <fmt/format.h>

#include "base/text.hpp"
#include "comm/merge.hpp"
#include "store/trace.hpp"

namespace ganglion {
namespace {

Values whole_values(const Communicator& ranks, const Entry& entry) {
    Values whole{entry.shape, std::vector<float>(product(entry.shape))};
    entry.produce([&](const Slab& slab, const void* values) {
        const Index run = slab.count.back();
        for (Index done = 0; done < slab.size(); done += run) {
            Index place = 0;
            Index stride = 1;
            Index rest = done;
            for (std::size_t axis = slab.count.size(); axis-- > 0; rest /= slab.count[axis]) {
                place += (slab.start[axis] + rest % slab.count[axis]) * stride;
                stride *= whole.shape[axis];
            }
            std::copy_n(static_cast<const float*>(values) + done, run, &whole.values[place]);
        }
    });
    merge_disjoint(ranks, whole.values);
    return whole;
}

const Parameter& named_parameter(const Engine& engine, std::size_t position,
                                 std::string_view name) {
    const GraphNode& layer = engine.graph().layers[position];
    if (layer.weights.tied_to && name == "weight")
        return engine.parameters().of_layer(*layer.weights.tied_to)[0];
    std::vector<std::string> names;
    for (const Parameter& parameter : engine.parameters().of_layer(position)) {
        if (parameter.name() == name) return parameter;
        names.push_back(parameter.name());
    }
    throw on_all_ranks(InputError(fmt::format("layer {} has no parameter {}; it has {}", layer.name,
                                              name, names.empty() ? "none" : join(names))));
}

void require_gradients(const Engine& engine) {
    engine.ranks().agree([&] {
        if (engine.program() != nullptr && engine.program()->step.goal.traced) return;
        throw InputError(
            "there are no gradients to read: call keep_gradients(), and read them straight after a "
            "step");
    });
}

Values whole_activations(const Engine& engine, std::size_t position, bool gradient) {
    engine.ranks().agree([&] {
        const Program* program = engine.program();
        // In an evaluation, each replica has a batch of its own.
        const bool is_split = program != nullptr &&
                              program->step.goal.kind == StepGoal::Kind::score &&
                              engine.options().replicas > 1;
        if (program == nullptr || is_split || program->results.outputs[position] == TensorId::none)
            throw InputError(
                "there are no activations to read: read them straight after a step or predict(). "
                "With microbatches, run.recompute, model.lora or train.freeze, a step keeps them "
                "only after keep_gradients()");
    });
    // Outside training, each replica has the whole batch.
    return whole_values(
        engine.program()->step.goal.trains() ? engine.ranks() : engine.groups().replica,
        activation_entry(engine, position, gradient));
}

}  // namespace

std::vector<std::string> Layer::parameter_names() const {
    std::vector<std::string> names;
    for (const ParameterSpec& spec : engine_->graph().layers[position_].parameters)
        names.push_back(spec.name);
    return names;
}

Values Layer::parameter(std::string_view name) const {
    const Parameter& found = named_parameter(*engine_, position_, name);
    return whole_values(engine_->ranks(), parameter_entry("", found));
}

Values Layer::gradient(std::string_view name) const {
    const Parameter& found = named_parameter(*engine_, position_, name);
    if (!found.trained())
        throw on_all_ranks(InputError(fmt::format(
            "the {} of layer {} is not trained, so it has no gradient", name, found.layer->name)));
    require_gradients(*engine_);
    return whole_values(engine_->ranks(), parameter_entry("", found, engine_->gradient(found)));
}

Values Layer::activations() const { return whole_activations(*engine_, position_, false); }

Values Layer::activation_gradients() const {
    require_gradients(*engine_);
    return whole_activations(*engine_, position_, true);
}

}  // namespace ganglion
