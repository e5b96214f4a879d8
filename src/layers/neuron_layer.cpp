// Runs a program's own NeuronLayer. Its functions work in host memory, so the actions here copy the
// tensors out of the back end and back, and add the gradients in the order of the tree.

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

/// A tensor of one box, as [sample][channel][row][column] in host memory.
std::vector<float> to_host(const Tensor& tensor) {
    std::vector<float> values(tensor.size());
    tensor.download(tensor.boxes()[0], Order::channels_first, values);
    return values;
}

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

class NeuronOp final : public Op {
public:
    NeuronOp(const OpSetting& setting, const NeuronLayer& type) : Op(setting), type_(type) {
        schedule.computes_on_host = true;
    }

    void forward(TensorId input, TensorId output) override {
        if (neurons_.empty()) return;
        schedule.compute(cost(), {input, output}, [=, this](Frame& frame) {
            const StandardFloatMode mode;
            download(frame, input);
            std::vector<float> outputs(frame[output].size());
            for (Index sample = 0; sample < samples(); ++sample) {
                for (Index neuron = neurons_.begin; neuron < neurons_.end; ++neuron)
                    type_.forward(values_of(neuron, sample), outputs_of(outputs, neuron, sample));
            }
            frame[output].upload(frame[output].boxes()[0], Order::channels_first, outputs);
        });
    }

    void backward(const BackwardTensors& tensors) override {
        if (neurons_.empty() || tensors.terms.empty()) return;
        TensorIds uses = tensors.terms;
        uses.insert(uses.end(), {tensors.input, tensors.delta});
        schedule.compute(cost(), uses, [=, this](Frame& frame) {
            const StandardFloatMode mode;
            download(frame, tensors.input, tensors.delta);
            const std::span<const Term> terms = placed.input().terms.of(rank());
            for (std::size_t i = 0; i < terms.size(); ++i) {
                frame[tensors.terms[i]].upload(terms[i].boxes[0], Order::channels_first,
                                               input_gradient(terms[i]));
            }
        });
    }

    void finish_backward(const BackwardTensors& tensors) override {
        if (neurons_.empty() || parameters.empty()) return;
        TensorIds gradients;
        for (const ParameterLayout& each : parameters) gradients.push_back(schedule.gradient(each));
        TensorIds uses = gradients;
        uses.insert(uses.end(), {tensors.input, tensors.delta});
        schedule.compute(cost(), uses, [=, this](Frame& frame) {
            const StandardFloatMode mode;
            download(frame, tensors.input, tensors.delta);
            const std::vector<float> sums = parameter_gradients();
            const float* next = sums.data();
            for (std::size_t i = 0; i < parameters.size(); next += parameters[i++].floats)
                frame.backend.upload(std::span(next, parameters[i].floats),
                                     frame.data(gradients[i]));
        });
    }

private:
    bool sees_all() const { return layer.fan_in > 0; }

    void download(Frame& frame, TensorId input, TensorId delta = TensorId::none) {
        inputs_ = to_host(frame[input]);
        if (delta != TensorId::none) deltas_ = to_host(frame[delta]);
        weights_.clear();
        for (const ParameterLayout& each : parameters) {
            weights_.resize(weights_.size() + each.floats);
            frame.backend.download(frame.values(each), std::span(weights_).last(each.floats));
        }
    }

    /// A neuron's part of arrays that are laid out as `inputs_` and `weights_` are.
    template <class Value>
    NeuronArrays<Value> part_of(Value* inputs, Value* weights, Index neuron, Index sample) const {
        const Index local = neuron - neurons_.begin;
        const Index each = sees_all() ? layer.input.size() : layer.input.rows * layer.input.columns;
        const Index first = (sees_all() ? sample : sample * neurons_.size() + local) * each;
        NeuronArrays<Value> part{neuron, std::span(inputs + first, each)};
        for (const ParameterLayout& each : parameters) {
            part.parameters.emplace_back(weights + local * each.width(), each.width());
            weights += each.floats;
        }
        return part;
    }

    NeuronValues values_of(Index neuron, Index sample) const {
        return part_of(inputs_.data(), weights_.data(), neuron, sample);
    }

    std::span<float> outputs_of(std::span<float> all, Index neuron, Index sample) const {
        const Index each = layer.output.rows * layer.output.columns;
        return all.subspan((sample * neurons_.size() + neuron - neurons_.begin) * each, each);
    }

    void add_gradients(Index neuron, Index sample, float* of_inputs, float* of_weights) {
        type_.backward(values_of(neuron, sample), outputs_of(deltas_, neuron, sample),
                       part_of(of_inputs, of_weights, neuron, sample));
    }

    /// A sum over neurons. Where each sees only its own input, they are all one leaf.
    std::vector<float> input_gradient(const Term& term) {
        const Range summed{term.node.begin * layer.grain, term.node.end * layer.grain};
        std::vector<float> unused(weights_.size());
        return sum_arrays(sees_all() ? intersect(summed, neurons_) : neurons_,
                          sees_all() ? layer.grain : neurons_.size(), std::ssize(inputs_),
                          [&](Index neuron, std::span<float> sums) {
                              for (Index sample = 0; sample < samples(); ++sample)
                                  add_gradients(neuron, sample, sums.data(), unused.data());
                          });
    }

    /// A sum over samples, laid out as `weights_`.
    std::vector<float> parameter_gradients() {
        std::vector<float> unused(inputs_.size());
        return sum_arrays({0, samples()}, sample_grain(), std::ssize(weights_),
                          [&](Index sample, std::span<float> sums) {
                              for (Index neuron = neurons_.begin; neuron < neurons_.end; ++neuron)
                                  add_gradients(neuron, sample, unused.data(), sums.data());
                          });
    }

    const NeuronLayer& type_;
    Range neurons_ = placed.owners.of(rank());
    std::vector<float> inputs_;   ///< [sample][this rank's inputs]
    std::vector<float> deltas_;   ///< [sample][this rank's outputs]
    std::vector<float> weights_;  ///< [parameter][neuron][value]
};

/// `first_column` keeps the random numbers of a layer's parameters apart.
ParameterSpec spec_of(const NeuronParameter& parameter, const GraphNode& layer,
                      Index first_column) {
    std::vector shape{layer.output.channels};
    if (parameter.per_neuron > 1) shape.push_back(parameter.per_neuron);
    const auto position = static_cast<Index>(layer.position);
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
