// LSTM and GRU. A rank owns whole neurons with all their gates, as in a dense layer, and gathers
// the others' outputs after each position.

#include "job/layer_registry.hpp"
#include "job/validate.hpp"
#include "layers/matrix_products.hpp"
#include "layers/op.hpp"
#include "partition/ghost_windows.hpp"
#include "program/edges.hpp"

namespace ganglion {
namespace {

class RecurrentOp final : public Op {
public:
    RecurrentOp(const OpSetting& setting, bool reverse)
        : Op(setting), direction_(reverse ? -1 : 1) {}

    // input [gates' rows][tokens] -> output [neurons][tokens]
    void forward(const View& input, const View& output) override {
        step_ = {program.sequences(positions),
                 in_precision(input, Precision::float32),
                 zeroed(gates_ * neurons_ * samples),
                 zeroed(neurons_ * samples),
                 static_cast<int>(gates_),
                 direction_,
                 0,
                 positions,
                 slots.size()};
        const View outputs = program.unrounded(output);
        program.clear(outputs);
        program.clear(previous_ = program.tensor(placed.writes));
        View carried = one_position();
        program.clear(carried);
        for (Index turn = 0; turn < positions; ++turn) {
            const View before = gather(program, placed.output.edge, carried, layer.precision);
            const View products = program.scratch(gates_ * carried.size());
            if (neurons_ > 0)
                add_output(products_with(before), has_bias() ? bias(0) : View(), products);
            carried = one_position();
            program.add(Map{neurons_, slots.size(),
                            RecurrentForward{at(turn), products, outputs, previous_, carried}});
        }
        program.round(outputs, output);
    }

    void backward(const BackwardViews& views) override {
        go_back(views.delta);
        for (const View& term : views.terms) program.copy(input_slopes_, term);
    }

    void parameter_gradients(const BackwardViews& views) override {
        program.enter(Phase::backward, layer.position);
        go_back(views.delta);
        const View before = gather(program, placed.output.edge, previous_, layer.precision);
        program.enter(Phase::parameter_gradient, layer.position);
        if (neurons_ == 0) return;
        add_weight_gradient(products_with(before), {0, gates_ * neurons_},
                            in_precision(state_slopes_, layer.precision),
                            program.gradient(weight_));
        if (has_bias()) sum_over_samples(state_slopes_, bias_gradient());
    }

private:
    /// Finds the gates' gradients, if it has not yet.
    void go_back(const View& given) {
        if (input_slopes_) return;
        const View delta = in_precision(given, Precision::float32);
        input_slopes_ = zeroed(gates_ * neurons_ * samples);
        state_slopes_ = zeroed(gates_ * neurons_ * samples);
        const View memory_slopes = zeroed(neurons_ * slots.size());
        View through_gates = zeroed(neurons_ * slots.size());
        for (Index turn = positions - 1; turn >= 0; --turn) {
            const View products = program.scratch(gates_ * memory_slopes.size());
            program.add(Map{neurons_, slots.size(),
                            RecurrentBackward{at(turn), delta, through_gates, memory_slopes,
                                              input_slopes_, state_slopes_, products}});
            if (turn > 0) through_gates = sum_over_gates(in_precision(products, layer.precision));
        }
    }

    View sum_over_gates(const View& slopes) {
        View sum = one_position();
        const Views terms = make_terms(program, placed.output, sum);
        for (std::size_t i = 0; i < terms.size() && neurons_ > 0; ++i) {
            MatrixProducts products = products_with({});
            const Range node = placed.output.terms.of(rank)[i].node;
            const Range rows =
                intersect({node.begin * products.grain, node.end * products.grain}, weight_.rows);
            add_input_gradient(products, rows.shifted(-weight_.rows.begin), slopes, terms[i]);
        }
        add_terms(program, placed.output.edge, terms, sum);
        return sum;
    }

    /// Without an input, they are those of one position.
    MatrixProducts products_with(const View& input) const {
        return {program,
                layer,
                weight_.matrices[0],
                program.values(weight_),
                input,
                input ? input.plan().samples : slots.size(),
                gates_ * layer.grain};
    }
    RecurrentStep at(Index turn) const {
        RecurrentStep one = step_;
        one.position = direction_ > 0 ? turn : positions - 1 - turn;
        return one;
    }
    View one_position() { return program.tensor(placed.writes, slots.size()); }
    View zeroed(Index count) {
        View view = program.scratch(count);
        program.clear(view);
        return view;
    }
    View in_precision(const View& view, Precision precision) {
        if (view.precision() == precision) return view;
        View copy = program.scratch(view.size(), type_of(precision));
        program.copy(view, copy);
        return copy;
    }

    int direction_;
    const ParameterLayout& weight_ = parameters[0];
    Index gates_ = layer.weights.rows_per_neuron;
    Index neurons_ = placed.owners.of(rank).size();
    RecurrentStep step_{};
    View previous_;
    View input_slopes_;
    View state_slopes_;
};

template <class Spec, Index Gates>
class RecurrentLayer final : public SpecLayer<Spec> {
    using SpecLayer<Spec>::spec_;

public:
    std::vector<LayerKey> keys() override {
        return {{"size", &spec_.size, true},
                {"reverse", &spec_.reverse},
                {"projections", &spec_.projections},
                {"grain", &spec_.grain}};
    }

    Layers parts(const GraphNode& layer) override {
        require_sequence(layer);
        check_between(layer.key("size"), spec_.size, 1, size_limit / Gates);
        spec_.grain = spec_.grain.value_or(layer.is_in_bfloat16() ? long_leaf(spec_.size)
                                                                  : default_grain(spec_.size));
        check_between(layer.key("grain"), *spec_.grain, 1, size_limit / Gates);
        if (!spec_.projections) return {};
        Spec last = spec_;
        last.name = this->name;
        last.projections = false;
        last.activation = this->activation;
        last.options = this->options;
        last.options.inputs.clear();
        LayerOptions first = last.options;
        first.slope = default_slope;
        Model chain(layer.input);
        chain.add(Dense{.name = this->name + "_input",
                        .size = Gates * spec_.size,
                        .grain = Gates * *spec_.grain,
                        .connectivity = Connectivity::broadcast,
                        .options = first});
        return layers_of(chain.add(last));
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        if (layer.input.size() != Gates * spec_.size)
            throw SettingError(
                layer.key("size"),
                fmt::format("is {}, so its input must have {} features for the gates, not {}",
                            spec_.size, Gates * spec_.size, layer.input.size()));
        layer.output = spec_.size;
        layer.resolve_grain(spec_.grain);
        layer.round_products();
        layer.fan_in = Gates * spec_.size;
        layer.weights.rows_per_neuron = Gates;
        if (layer.is_in_bfloat16()) layer.weights.input_grain = spec_.size;
        layer.split.column_parallel = false;
        layer.sequence.has_state = true;
        layer.sequence.looks_ahead = spec_.reverse;
        const float bound = default_bound(spec_.size);
        layer.parameters = {{"weight",
                             {Gates * spec_.size, spec_.size},
                             random_values(layer, Purpose::weight, bound)}};
        add_bias(layer, {spec_.size, Gates}, random_values(layer, Purpose::bias, bound));
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        constexpr Order order = Order::samples_last;
        LayerPlacement placed;
        placed.owners = split_leaves(spec_.size, layer.grain, request.ranks);
        placed.transposed_owners = placed.owners;
        for (Index& start : placed.transposed_owners.starts) start *= Gates;
        placed.writes = channel_layout(layer.output, order, placed.owners);
        placed.input().reads = channel_layout(layer.input, order, placed.transposed_owners);
        placed.input().terms = terms_of(placed.input().reads);

        // The output is also an input, which is read and summed as a dense layer's is.
        placed.output.reads = {layer.output, order, std::vector<Boxes>(request.ranks)};
        std::vector<SumPart> parts(request.ranks);
        for (int rank = 0; rank < request.ranks; ++rank) {
            if (placed.owners.of(rank).empty()) continue;
            parts[rank] = {{0, spec_.size}, placed.owners.of(rank)};
            placed.output.reads.boxes[rank] = {whole(layer.output)};
        }
        placed.output.terms = subtree_terms(parts, spec_.size, layer.grain, layer.output, order);
        placed.output.connect(placed.writes);
        return placed;
    }

    std::vector<MatrixBlock> matrices(const GraphNode& /*layer*/, const LayerPlacement& placed,
                                      int rank) const override {
        const Range rows = placed.transposed_owners.of(rank);
        if (rows.empty()) return {};
        return {{rows, {0, spec_.size}}};
    }
    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<RecurrentOp>(setting, spec_.reverse);
    }
    std::vector<Index> inputs_of(const GraphNode& /*layer*/, Index neuron) const override {
        return indices_of({{Gates * neuron, Gates * (neuron + 1)}});
    }
};

}  // namespace

LayerRegistration lstm_type() { return LayerRegistration::of<RecurrentLayer<Lstm, 4>>("lstm"); }
LayerRegistration gru_type() { return LayerRegistration::of<RecurrentLayer<Gru, 3>>("gru"); }

}  // namespace ganglion
