// A learnt vector for each token. The ranks split the vocabulary: each looks up the tokens that it
// has, gives zeros for the others, and the owners of the features add those terms.

#include <ganglion/error.hpp>

#include "job/validate.hpp"
#include "layers/op.hpp"
#include "partition/grid_choice.hpp"
#include "program/edges.hpp"

namespace ganglion {
namespace {

class EmbeddingOp final : public Op {
public:
    using Op::Op;

    void forward(const View& /*input*/, const View& output) override {
        const Views terms = make_terms(program, placed.output, output);
        for (const View& term : terms)
            weight_.precision == Precision::bfloat16 ? look_up<Bfloat16>(term)
                                                     : look_up<float>(term);
        add_terms(program, placed.output.edge, terms, output);
    }

    void parameter_gradients(const BackwardViews& views) override {
        const View gathered = gather(program, placed.output.edge, views.delta);
        // A layer that is tied to the weight may have left its own gradient to add to.
        if (!program.has_gradient(weight_)) program.clear(program.gradient(weight_));
        if (weight_.rows.empty()) return;
        const View delta = program.unrounded(gathered);  // its columns are added in place
        if (delta.tensor() != gathered.tensor()) program.copy(gathered, delta);
        const View plan = program.load(TokenSumsFeed{tokens_, weight_.rows, program.sample_grain()},
                                       1 + 4 * samples, ValueType::int32);
        program.add(Map{size_, std::min(samples, weight_.rows.size()),
                        AddToRows{plan, delta, samples, program.gradient(weight_), order_}});
    }

private:
    template <class Weight>
    void look_up(const View& out) {
        const View tokens = program.load(tokens_, samples, ValueType::int32);
        program.add(Map{
            size_, samples,
            LookUp<Weight>{tokens, samples, program.values(weight_), order_, weight_.rows, out}});
    }

    const ParameterLayout& weight_ = parameters[0];
    Index size_ = layer.output.channels;
    MatrixOrder order_ = weight_.blocks()[0].order;
    TokenFeed tokens_{slots, Range{0, positions}.shifted(layer.inputs[0].first_feature)};
};

class EmbeddingLayer final : public SpecLayer<Embedding> {
public:
    std::vector<LayerKey> keys() override {
        return {{"vocabulary", &spec_.vocabulary, true}, {"size", &spec_.size, true}};
    }

    bool reads_tokens() const override { return true; }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        if (layer.source() || layer.positions == 0)
            throw SettingError(layer.key("type"),
                               "must read the model's input, and the first layer that reads that "
                               "must be an embedding too");
        check_between(layer.key("vocabulary"), spec_.vocabulary, 1, vocabulary_limit);
        layer.output = spec_.size;
        check_size(layer.key("size"), layer.output);
        layer.grain = default_grain(spec_.size);
        layer.round_products();
        layer.sequence.vocabulary = spec_.vocabulary;
        layer.weights.transposed_groups = 1;
        layer.parameters = {{"weight", {spec_.vocabulary, spec_.size}, normal_values(layer)}};
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        constexpr Order order = Order::samples_last;
        LayerPlacement placed;
        placed.owners = spread_neurons(spec_.size, layer.grain, request.ranks);
        placed.transposed_owners =
            split_leaves(spec_.vocabulary, layer.weights.tied_grain.value_or(1), request.ranks);
        placed.writes = channel_layout(layer.output, order, placed.owners);
        placed.input().reads = {layer.input, order, std::vector<Boxes>(request.ranks)};
        // Each rank with a part of the vocabulary is one leaf. Only one leaf is not zero.
        const int busy = placed.transposed_owners.busy_ranks();
        placed.output.reads = {layer.output, order, std::vector<Boxes>(request.ranks)};
        std::vector<SumPart> parts(request.ranks);
        for (int rank = 0; rank < busy; ++rank) {
            parts[rank] = {{0, spec_.size}, {rank, rank + 1}};
            placed.output.reads.boxes[rank] = {whole(layer.output)};
        }
        placed.output.terms = subtree_terms(parts, busy, 1, layer.output, order);
        placed.output.connect(placed.writes);
        return placed;
    }

    /// The weights lie as a dense layer's do, so that one can be tied to them.
    std::vector<MatrixBlock> matrices(const GraphNode& /*layer*/, const LayerPlacement& placed,
                                      int rank) const override {
        const Range rows = placed.transposed_owners.of(rank);
        if (rows.empty()) return {};
        return {{rows, {0, spec_.size}}};
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<EmbeddingOp>(setting);
    }

    std::vector<Index> inputs_of(const GraphNode& /*layer*/, Index /*neuron*/) const override {
        return {0};
    }
};

}  // namespace

LayerRegistration embedding_type() { return LayerRegistration::of<EmbeddingLayer>("embedding"); }

}  // namespace ganglion
