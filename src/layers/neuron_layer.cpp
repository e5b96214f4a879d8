// Runs a program's own NeuronLayer. Its functions work in host memory, so the instructions here are
// calls to the host. They add the gradients in the order of the tree.

#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "job/validate.hpp"
#include "layers/op.hpp"
#include "partition/ghost_windows.hpp"
#include "partition/grid_choice.hpp"

namespace ganglion {
namespace {

/// The sum over `items` of arrays of `width`. add(item, sums) continues the chain of a leaf.
template <class Add>
std::vector<float> sum_arrays(Range items, Index grain, Index width, Add add) {
    std::vector<float> stack;
    walk_tree(
        divide_up(items.size(), grain),
        [&](Index leaf, Index place) {
            stack.resize(place * width);
            stack.resize((place + 1) * width);
            const Range own = Range{0, grain}.shifted(items.begin + leaf * grain);
            for (Index item = own.begin; item < std::min(own.end, items.end); ++item)
                add(item, std::span(stack).last(width));
        },
        [&](Index left) {
            for (Index i = left * width; i < (left + 1) * width; ++i) stack[i] += stack[i + width];
        });
    stack.resize(width);
    for (float& sum : stack) sum += 0.0F;  // so that a zero has one sign
    return stack;
}

/// One rank's neurons on one microbatch. Each function is given the layer's input, its parameters
/// and, going backward, its delta. Their arrays are [sample][this rank's values], and
/// [neuron][value] for a parameter.
struct NeuronWork {
    const NeuronLayer& type;
    const GraphNode& layer;
    std::span<const ParameterLayout> parameters;
    Range neurons;
    Index samples;
    Index sample_grain;

    void forward(const HostArrays& arrays) const {
        for (Index sample = 0; sample < samples; ++sample) {
            for (Index neuron = neurons.begin; neuron < neurons.end; ++neuron)
                type.forward(values_of(arrays, neuron, sample),
                             outputs_of(std::span(arrays.outputs[0]), neuron, sample));
        }
    }

    /// A sum over the neurons of a subtree. Where each sees only its own input, they are all one
    /// leaf.
    void input_gradient(const HostArrays& arrays, Range node) const {
        const Range summed{node.begin * layer.grain, node.end * layer.grain};
        std::vector<float> unused(parameter_floats());
        arrays.outputs[0] =
            sum_arrays(sees_all() ? intersect(summed, neurons) : neurons,
                       sees_all() ? layer.grain : neurons.size(), std::ssize(arrays.inputs[0]),
                       [&](Index neuron, std::span<float> sums) {
                           for (Index sample = 0; sample < samples; ++sample)
                               add_gradients(arrays, neuron, sample, sums.data(), unused.data());
                       });
    }

    /// A sum over samples, for one parameter after another.
    void parameter_gradients(const HostArrays& arrays) const {
        std::vector<float> unused(arrays.inputs[0].size());
        arrays.outputs[0] =
            sum_arrays({0, samples}, sample_grain, parameter_floats(),
                       [&](Index sample, std::span<float> sums) {
                           for (Index neuron = neurons.begin; neuron < neurons.end; ++neuron)
                               add_gradients(arrays, neuron, sample, unused.data(), sums.data());
                       });
    }

    Index parameter_floats() const {
        Index floats = 0;
        for (const ParameterLayout& each : parameters) floats += each.count;
        return floats;
    }

private:
    bool sees_all() const { return layer.fan_in > 0; }

    template <class Value>
    std::span<Value> inputs_of(Value* all, Index neuron, Index sample) const {
        const Index each = sees_all() ? layer.input.size() : layer.input.pixels();
        return std::span(
            all + (sees_all() ? sample : sample * neurons.size() + neuron - neurons.begin) * each,
            each);
    }

    template <class Value>
    std::span<Value> outputs_of(std::span<Value> all, Index neuron, Index sample) const {
        const Index each = layer.output.pixels();
        return all.subspan((sample * neurons.size() + neuron - neurons.begin) * each, each);
    }

    NeuronValues values_of(const HostArrays& arrays, Index neuron, Index sample) const {
        NeuronValues values{neuron, inputs_of(arrays.inputs[0].data(), neuron, sample)};
        for (std::size_t i = 0; i < parameters.size(); ++i) {
            const Index width = parameters[i].width();
            values.parameters.emplace_back(&arrays.inputs[1 + i][(neuron - neurons.begin) * width],
                                           width);
        }
        return values;
    }

    void add_gradients(const HostArrays& arrays, Index neuron, Index sample, float* of_inputs,
                       float* of_parameters) const {
        NeuronGradients gradients{neuron, inputs_of(of_inputs, neuron, sample)};
        for (const ParameterLayout& each : parameters) {
            gradients.parameters.emplace_back(
                of_parameters + (neuron - neurons.begin) * each.width(), each.width());
            of_parameters += each.count;
        }
        type.backward(values_of(arrays, neuron, sample),
                      outputs_of(std::span(arrays.inputs.back()), neuron, sample), gradients);
    }
};

class NeuronOp final : public Op {
public:
    NeuronOp(const OpSetting& setting, const NeuronLayer& type)
        : Op(setting), work_{type,       layer,
                             parameters, placed.owners.of(rank),
                             samples,    program.sample_grain()} {}

    void forward(const View& input, const View& output) override {
        if (work_.neurons.empty()) return;
        const View outputs = by_sample(output);
        call("own_layer_forward", std::bind_front(&NeuronWork::forward, work_), input, {}, outputs);
        copy_box(outputs, output);
    }

    void backward(const BackwardViews& views) override {
        for (std::size_t i = 0; i < views.terms.size() && !work_.neurons.empty(); ++i) {
            const View term = by_sample(views.terms[i]);
            const auto sum = [work = work_, node = placed.input().terms.of(rank)[i].node](
                                 const HostArrays& arrays) { work.input_gradient(arrays, node); };
            call("own_layer_input_gradient", sum, views.input, views.delta, term);
            copy_box(term, views.terms[i]);
        }
    }

    void parameter_gradients(const BackwardViews& views) override {
        if (work_.neurons.empty()) return;
        View sums = program.scratch(work_.parameter_floats());
        call("own_layer_parameter_gradients",
             std::bind_front(&NeuronWork::parameter_gradients, work_), views.input, views.delta,
             sums);
        for (const ParameterLayout& each : parameters) {
            program.copy(sums.part(0, each.count), program.gradient(each));
            sums = sums.from(each.count);
        }
    }

private:
    /// A new tensor with the one box of another, in the order that a NeuronLayer sees.
    View by_sample(const View& like) {
        return program.tensor(like.plan().boxes, Order::channels_first, samples);
    }
    View copy_box(const View& from, const View& to) {
        const Box& box = from.plan().boxes[0];
        program.copy(from.box(box), to.box(box));
        return to;
    }

    void call(const char* name, const std::function<void(const HostArrays&)>& function,
              const View& input, const View& delta, const View& result) {
        std::vector<In> read{copy_box(input, by_sample(input))};
        for (const ParameterLayout& each : parameters) read.push_back(program.values(each));
        if (delta) read.push_back(copy_box(delta, by_sample(delta)));
        const auto in_standard_mode = [function](const HostArrays& arrays) {
            const StandardFloatMode mode;
            function(arrays);
        };
        const auto outputs = static_cast<double>(size_of(placed.writes.boxes[rank]) * samples);
        program.add(HostCall{name,
                             in_standard_mode,
                             read,
                             {result},
                             {},
                             outputs * static_cast<double>(layer.fan_in)});
    }

    NeuronWork work_;
};

/// `first_column` keeps the random numbers of a layer's parameters apart.
ParameterSpec spec_of(const NeuronParameter& parameter, const GraphNode& layer,
                      Index first_column) {
    std::vector shape{layer.output.channels};
    if (parameter.per_neuron > 1) shape.push_back(parameter.per_neuron);
    const auto position = layer.random_key();
    return {parameter.name, shape,
            [=](std::uint64_t seed, Index neuron, Range columns, float* values) {
                RandomStream(seed, Purpose::weight, position)
                    .uniform(neuron, columns.shifted(first_column), parameter.spread, values);
                for (float& value : std::span(values, columns.size())) value += parameter.mean;
            }};
}

}  // namespace

void NeuronLayer::resolve(GraphNode& layer, const ModelOutline& /*model*/) {
    const auto refuse = [&](const std::string& cause) {
        throw SettingError(layer.key("type"), fmt::format("\"{}\" {}", layer.type_name(), cause));
    };
    NeuronLayout wanted;
    try {
        wanted = layout(layer.input);
    } catch (const InputError& error) {
        refuse(fmt::format("cannot be used here: {}", error.what()));
    }
    layer.output = wanted.output;
    check_size(layer.key("type"), layer.output);
    if (wanted.sees_all_inputs) {
        layer.fan_in = layer.input.size();
        layer.grain = default_grain(layer.output.channels);
    } else if (layer.output.channels != layer.input.channels) {
        refuse("must have as many neurons as its input, unless it sets sees_all_inputs");
    }
    std::set<std::string> taken{"activation"};
    Index columns = 0;
    for (const NeuronParameter& parameter : wanted.parameters) {
        if (!is_plain_name(parameter.name) || !taken.insert(parameter.name).second)
            refuse(fmt::format("cannot name a parameter '{}'", parameter.name));
        check_between(layer.key(parameter.name), parameter.per_neuron, 1, size_limit);
        layer.parameters.push_back(spec_of(parameter, layer, columns));
        columns += parameter.per_neuron;
    }
}

LayerPlacement NeuronLayer::place(const GraphNode& layer, const PlacementRequest& request) const {
    return layer.fan_in > 0
               ? place_on_grid(layer, grid_by_neurons(layer, request.ranks), request.ranks)
               : place_by_neuron(layer, request.ranks);
}

std::unique_ptr<Op> NeuronLayer::make_op(const OpSetting& setting) const {
    return std::make_unique<NeuronOp>(setting, *this);
}

std::vector<Index> NeuronLayer::inputs_of(const GraphNode& layer, Index neuron) const {
    return layer.fan_in > 0 ? indices_of({{0, layer.input.channels}}) : std::vector{neuron};
}

}  // namespace ganglion
