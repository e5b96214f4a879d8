// An RMS norm over each head of queries and of keys, as in Qwen 3. All heads share two rows of
// weights. Two ranks own those, and every rank that has heads fetches them.

#include "job/validate.hpp"
#include "layers/heads.hpp"
#include "partition/ghost_windows.hpp"
#include "program/edges.hpp"

namespace ganglion {
namespace {

class QkNormOp final : public Op {
public:
    QkNormOp(const OpSetting& setting, float eps, HeadCounts counts)
        : Op(setting), eps_(eps), counts_(counts) {}

    void forward(const View& input, const View& output) override {
        const View own = own_rows(1);
        program.copy(program.values(weight_), own);
        const View weights = gather(program, placed.output.edge, own);
        const HeadSlots heads{input, counts_.group_heads, counts_.size, samples};
        const View inverse = program.scratch(head_slots_ * samples);
        normalised_ = {heads, inverse, weights};
        program.add(Map{head_slots_, samples, HeadInverses{heads, eps_, inverse}});
        program.add(Map{features_.size(), samples, HeadNormOutput{normalised_, output}});
    }

    void backward(const BackwardViews& views) override {
        const HeadDeltas deltas{normalised_, views.delta};
        const View means = program.scratch(head_slots_ * samples);
        program.add(Map{head_slots_, samples, HeadProjections{deltas, means}});
        for (const View& term : views.terms)
            program.add(Map{features_.size(), samples, HeadNormInputGradient{deltas, means, term}});
    }

    /// The sum over the heads comes first, so that microbatches and replicas can share the one over
    /// the tokens.
    void parameter_gradients(const BackwardViews& views) override {
        const View by_token = own_rows(samples);
        const Views terms = make_terms(program, placed.output, by_token);
        const Range own = leaves_of(features_, counts_.group_inputs());
        for (std::size_t i = 0; i < terms.size() && !own.empty(); ++i) {
            const Range node = placed.output.terms.of(rank)[i].node;
            const Range groups =
                intersect({node.begin * counts_.leaf_groups, node.end * counts_.leaf_groups}, own);
            program.add(Fold{groups.shifted(-own.begin), counts_.leaf_groups, terms[i].size(),
                             terms[i], HeadNormWeightTerms{{normalised_, views.delta}}});
        }
        add_terms(program, placed.output.edge, terms, by_token);
        sum_over_samples(by_token, program.gradient(weight_));
    }

private:
    /// A tensor with `width` values for each weight that this rank owns.
    View own_rows(Index width) { return program.tensor(placed.output.edge.sums.to, width); }

    float eps_;
    HeadCounts counts_;
    const ParameterLayout& weight_ = parameters[0];
    Range features_ = placed.owners.of(rank);
    Index head_slots_ = features_.size() / counts_.size;
    NormalisedHeads normalised_{};
};

class QkNormLayer final : public SpecLayer<QkNorm> {
public:
    std::vector<LayerKey> keys() override {
        return {{"heads", &spec_.heads, true},
                {"kv_heads", &spec_.kv_heads},
                {"head_size", &spec_.head_size},
                {"eps", &spec_.eps},
                {"grain", &spec_.grain}};
    }

    void resolve(GraphNode& layer, const ModelOutline& /*model*/) override {
        counts_ = HeadCounts::of(layer, {spec_.heads, spec_.kv_heads, spec_.head_size, spec_.grain},
                                 true);
        check_not_negative(layer.key("eps"), spec_.eps);
        layer.grain = counts_.leaf_groups * counts_.group_inputs();
        layer.storage = layer.precision;
        layer.weights.transposed_groups = 1;
        layer.parameters = {{"weight", {2, counts_.size}, constant_values(1)}};
    }

    LayerPlacement place(const GraphNode& layer, const PlacementRequest& request) const override {
        constexpr Order order = Order::samples_last;
        const Shape weights(2 * counts_.size);
        LayerPlacement placed = counts_.place(layer, request.ranks);
        placed.transposed_owners = split_evenly(2, request.ranks);
        placed.output.reads = {weights, order, std::vector<Boxes>(request.ranks)};
        std::vector<SumPart> parts(request.ranks);
        for (int rank = 0; rank < request.ranks; ++rank) {
            if (placed.owners.of(rank).empty()) continue;
            parts[rank] = {{0, weights.size()},
                           leaves_of(placed.owners.of(rank), counts_.group_inputs())};
            placed.output.reads.boxes[rank] = {whole(weights)};
        }
        placed.output.terms =
            subtree_terms(parts, counts_.groups, counts_.leaf_groups, weights, order);
        placed.output.connect(channel_layout(
            weights, order, split_evenly(weights.size(), request.ranks, counts_.size)));
        return placed;
    }

    std::unique_ptr<Op> make_op(const OpSetting& setting) const override {
        return std::make_unique<QkNormOp>(setting, spec_.eps, counts_);
    }

    std::vector<Index> inputs_of(const GraphNode& /*layer*/, Index neuron) const override {
        return indices_of({Range{0, counts_.size}.shifted(neuron - neuron % counts_.size)});
    }

private:
    HeadCounts counts_;
};

}  // namespace

LayerRegistration qk_norm_type() { return LayerRegistration::of<QkNormLayer>("qk_norm"); }

}  // namespace ganglion
