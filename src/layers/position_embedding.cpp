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
    PositionEmbeddingOp(const OpSetting& setting, Index first_row, bool is_constant)
        : Op(setting),
          is_constant_(is_constant),
          before_(std::clamp<Index>(first_row - weight_.rows.begin, 0, weight_.rows.size()) *
                  weight_.width()) {}

    void forward(const View& input, const View& output) override {
        const View rows = own_rows();
        program.copy(program.values(weight_).part(before_, rows.size()), rows);
        const View table = program.fetch(placed.output.edge.copies, rows);
        program.add(Map{features_, samples,
                        AddPositions{layer.source() ? input : View(), table, sequences_, output,
                                     features_, samples, is_constant_ ? 0 : features_}});
    }

    void parameter_gradients(const BackwardViews& views) override {
        const View rows = own_rows();
        const Views terms = make_terms(program, placed.output, rows);
        for (const View& term : terms) {
            program.add(Fold{{0, slots.size()},
                             step.goal.sample_grain,
                             term.size(),
                             term,
                             PositionSums{views.delta, sequences_, features_, slots.size(),
                                          positions, is_constant_}});
        }
        add_terms(program, placed.output.edge, terms, rows);
        const View gradient = program.gradient(weight_);
        program.clear(gradient.part(0, before_));
        program.copy(rows, gradient.part(before_, rows.size()));
        program.clear(gradient.from(before_ + rows.size()));  // past the last position
    }

private:
    /// A tensor for this rank's rows of the table, as far as they are in use.
    View own_rows() { return program.tensor(placed.output.edge.sums.to, 1); }

    const ParameterLayout& weight_ = parameters[0];
    Index features_ = placed.owners.of(rank).size();
    View sequences_ = program.sequences(positions);
    bool is_constant_;
    Index before_;  ///< this rank's values that lie before the first position's row
};

class PositionEmbeddingLayer final : public SpecLayer<PositionEmbedding> {
public:
    std::vector<LayerKey> keys() override {
        return {{"vocabulary", &spec_.vocabulary},
                {"size", &spec_.size},
                {"first", &spec_.first},
                {"constant", &spec_.constant}};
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
        check_between(layer.key("first"), first(), 0, size_limit);
        const Index rows =
            *(spec_.vocabulary = spec_.vocabulary.value_or(first() + rows_in_use(layer)));
        check_between(layer.key("vocabulary"), rows, first() + 1, size_limit);
        if (rows - first() < rows_in_use(layer)) {
            throw SettingError("model.input",
                               fmt::format("is {}, but layer {} has only {} positions",
                                           layer.positions, layer.name, rows - first()));
        }
        if (!layer.source()) layer.grain = default_grain(layer.output.size());
        layer.storage = Precision::float32;  // as for any residual sum
        if (!is_constant()) layer.sequence.position_limit = rows - first();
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
        const Shape table(rows_in_use(layer), layer.output.size());
        Split in_use = placed.transposed_owners;
        for (Index& start : in_use.starts)
            start = std::clamp<Index>(start - first(), 0, table.channels);
        placed.output.reads = band_layout(table, placed.owners, order);
        placed.output.terms = terms_of(placed.output.reads);
        placed.output.connect(channel_layout(table, order, in_use));
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<PositionEmbeddingOp>(setting, first(), is_constant());
    }

private:
    Index first() const { return spec_.first.value_or(0); }
    bool is_constant() const { return spec_.constant.value_or(false); }
    Index rows_in_use(const GraphNode& layer) const { return is_constant() ? 1 : layer.positions; }
};

}  // namespace

LayerRegistration position_embedding_type() {
    return LayerRegistration::of<PositionEmbeddingLayer>("position_embedding");
}

}  // namespace ganglion
