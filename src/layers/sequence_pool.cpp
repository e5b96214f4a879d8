// One vector for a whole sequence. Each rank pools the features that it has.

#include "layers/op.hpp"
#include "partition/image_placement.hpp"

namespace ganglion {
namespace {

class SequencePoolOp final : public Op {
public:
    SequencePoolOp(const OpSetting& setting, Pooling mode)
        : Op(setting), pooled_{program.sequences(length_), mode, samples, length_} {}

    void forward(const View& input, const View& output) override {
        program.add(Map{features_, samples, PoolTokens{pooled_, input, output}});
    }
    void backward(const BackwardViews& views) override {
        for (const View& term : views.terms)
            program.add(
                Map{features_, samples * length_, SpreadOverTokens{pooled_, views.delta, term}});
    }

private:
    Index length_ = step.positions_of(layer.source().value());
    Index features_ = placed.owners.of(rank).size();
    PooledTokens pooled_;
};

class SequencePoolLayer final : public SpecLayer<SequencePool> {
public:
    std::vector<LayerKey> keys() override { return {{"mode", &spec_.mode}}; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        require_sequence(layer);
        layer.positions = 0;
        layer.split.column_parallel = false;
    }
    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        return place_by_value(layer, request);
    }
    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<SequencePoolOp>(setting, spec_.mode);
    }
};

}  // namespace

LayerRegistration sequence_pool_type() {
    return LayerRegistration::of<SequencePoolLayer>("sequence_pool");
}

}  // namespace ganglion
