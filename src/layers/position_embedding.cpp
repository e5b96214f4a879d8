// A learnt vector for each position. The ranks own rows of the table, and each fetches its own
// features of those that are in use.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "job/validate.hpp"
#include "layers/op.hpp"
#include "partition/grid_choice.hpp"
#include "partition/image_placement.hpp"
#include "program/edges.hpp"

namespace ganglion {
namespace {

class PositionEmbeddingOp final : public Op {
public:
    using Op::Op;

    void forward(const View& input, const View& output) override {
        const View rows = own_rows();
        program.copy(program.values(weight_).part(0, rows.size()), rows);
        const View table = program.fetch(placed.output.edge.copies, rows);
        program.add(Map{features_, samples,
                        AddPositions{layer.source() ? input : View(), table, sequences_, output,
                                     features_, samples}});
    }

    void parameter_gradients(const BackwardViews& views) override {
        const View rows = own_rows();
        const Views terms = make_terms(program, placed.output, rows);
        for (const View& term : terms) {
            program.add(Fold{
                {0, slots.size()},
                step.goal.sample_grain,
                term.size(),
                term,
                PositionSums{views.delta, sequences_, features_, slots.size(), step.positions}});
        }
        add_terms(program, placed.output.edge, terms, rows);
        const View gradient = program.gradient(weight_);
        program.copy(rows, gradient.part(0, rows.size()));
        program.clear(gradient.from(rows.size()));  // past the last position
    }

private:
    /// A tensor for this rank's rows of the table, as far as they are in use.
    View own_rows() { return program.tensor(placed.output.edge.sums.to, 1); }

    const ParameterLayout& weight_ = parameters[0];
    Index features_ = placed.owners.of(rank).size();
    View sequences_ = program.sequences();
};

class PositionEmbeddingLayer final : public SpecLayer<PositionEmbedding> {
public:
    std::vector<LayerKey> keys() override {
        return {{"vocabulary", &spec_.vocabulary}, {"size", &spec_.size}};
    }

    bool reads_tokens() const override { return true; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        require_sequence(layer);
        if (!layer.source() && !spec_.size)
            throw SettingError(layer.key("size"),
                               "is needed, since the layer reads the model's input");
        layer.output = *(spec_.size = spec_.size.value_or(layer.input.size()));
        check_size(layer.key("size"), layer.output);
        if (layer.source() && layer.output != layer.input) {
            throw SettingError(layer.key("size"),
                               fmt::format("is {}, but its input has {} features",
                                           layer.output.size(), layer.input.size()));
        }
        const Index rows = *(spec_.vocabulary = spec_.vocabulary.value_or(layer.positions));
        check_between(layer.key("vocabulary"), rows, 1, size_limit);
        if (rows < layer.positions) {
            throw SettingError("model.input",
                               fmt::format("is {}, but layer {} has only {} positions",
                                           layer.positions, layer.name, rows));
        }
        if (!layer.source()) layer.grain = default_grain(layer.output.size());
        layer.storage = Precision::float32;  // as for any residual sum
        layer.sequence.position_limit = rows;
        layer.weights.transposed_groups = 1;
        layer.parameters = {{"weight", {rows, layer.output.size()}, normal_values(layer)}};
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        constexpr Order order = Order::samples_last;
        LayerPlacement placed;
        if (layer.source()) {
            placed = place_by_value(layer, request);
        } else {
            placed.owners = spread_neurons(layer.output.size(), layer.grain, request.ranks);
            placed.writes = channel_layout(layer.output, order, placed.owners);
            placed.input().reads = {layer.input, order, std::vector<Boxes>(request.ranks)};
        }
        placed.transposed_owners = split_evenly(layer.parameters[0].shape[0], request.ranks);
        // As a layout, the table's positions are channels, and its features are rows.
        const Shape table(layer.positions, layer.output.size());
        Split in_use = placed.transposed_owners;
        for (Index& start : in_use.starts) start = std::min(start, layer.positions);
        placed.output.reads = band_layout(table, placed.owners, order);
        placed.output.terms = terms_of(placed.output.reads);
        placed.output.connect(channel_layout(table, order, in_use));
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<PositionEmbeddingOp>(setting);
    }
};

}  // namespace

LayerRegistration position_embedding_type() {
    return LayerRegistration::of<PositionEmbeddingLayer>("position_embedding");
}

}  // namespace ganglion
