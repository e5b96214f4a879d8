#pragma once

// A model with every default filled in and every shape known.

#include <functional>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ganglion/layer_type.hpp>
#include <ganglion/options.hpp>

#include <array>
#include "base/arithmetic.hpp"

namespace ganglion {

/// The most neurons in a layer, samples in a batch, and so on. Products of two fit an Index.
constexpr Index size_limit = (Index{1} << 31) - 1;

/// What `inputs` calls the model's input.
constexpr std::string_view model_input_name = "input";

inline Index product(std::span<const Index> extents) {
    return std::accumulate(extents.begin(), extents.end(), Index{1}, std::multiplies<>());
}

/// A parameter of a layer, whichever ranks hold it. The values with the same first index are called
/// a row. That index is the neuron, except in a transposed convolution's weight.
struct ParameterSpec {
    /// Writes the first values of some columns of a neuron's row.
    using Initialiser =
        std::function<void(std::uint64_t seed, Index neuron, Range columns, float* values)>;

    std::string name;
    std::vector<Index> shape;
    Initialiser initialise;
    bool trained = true;  ///< false for a running statistic, and in a frozen layer
};

/// Where a neuron's weights lie in its layer's first parameter.
struct NeuronWeights {
    Range rows;
    Range columns;
};

/// What a layer reads.
struct LayerInput {
    std::optional<std::size_t> source;  ///< an earlier layer; none for the model's input
    Shape shape;
    std::string name;
    Index first_feature = 0;  ///< of a named input of the model, among the values of all
    Index positions = 0;      ///< 0 unless it is a sequence
};

/// A layer whose output has a loss.
struct GraphOutput : NamedOutput {
    std::size_t position;
};

/// How a layer's weights are arranged.
struct WeightForm {
    bool are_random = false;
    bool can_be_adapted = false;  ///< by LoRA
    /// If set, the weight is [input channel][its group's neuron][...], with this many groups.
    std::optional<Index> transposed_groups;
    Index input_grain = input_leaf;  ///< the leaf length of a sum over the layer's inputs
    Index rows_per_neuron = 1;
    Index blocks = 0;  ///< 0 unless it is a ghost layer
    Index halo = 0;
    std::optional<std::size_t> tied_to;  ///< the embedding whose weight it uses
    std::optional<Index> tied_grain;     ///< the grain of the layer that uses its weight
};

/// What the partitioner and the planner need to know to split a layer.
struct SplitHints {
    bool has_grain_key = false;      ///< whether a job can set `grain` on it
    bool can_split_rows = false;     ///< whether `run.conv_split` chooses its placement
    bool can_split_inputs = false;   ///< whether `run.dense_split` does
    bool needs_whole_batch = false;  ///< whether it cannot take a batch in microbatches
    /// As in Megatron, a column-parallel layer is split by its neurons, and the row-parallel layer
    /// after it by its inputs, so that no message passes between them. The layers that lie between
    /// the two inherit `column_parallel`.
    bool column_parallel = false;
    bool row_parallel = false;
    double attention_cost = 0;  ///< the multiply-adds of one position that involve no weight
};

/// How an input is made of queries, keys and values: [group][its queries, its keys, its values].
struct QkvForm {
    Index groups = 1;
    std::array<Index, 3> sizes{};  ///< of one group's
};

/// What a layer asks of a sequence model's tokens.
struct SequenceNeeds {
    Index vocabulary = 0;  ///< how many different tokens the layer takes, if it reads them
    std::optional<Index> position_limit;  ///< the longest sequence that it can take
    bool looks_ahead = false;             ///< whether an output depends on later positions
    bool fixes_length =
        false;  ///< whether it works only with the positions that it was resolved for
    bool has_state =
        false;  ///< whether it carries a state along the positions, which no cache keeps
    std::optional<QkvForm> qkv;  ///< set if each of the three is to get an adapter of its own
};

/// Which values share the mean that a norm subtracts.
struct Centring {
    Index values = 0;         ///< of one sample and position; 0 if the layer subtracts no mean
    bool over_batch = false;  ///< whether those of all samples and positions share it too
};

/// One layer of a Graph. On a sequence, its shapes are those of one position.
struct GraphNode {
    // The graph sets these.
    std::shared_ptr<const LayerType> type;  ///< with the layer's settings
    std::string name;
    Activation activation = Activation::identity;
    std::size_t position = 0;
    std::vector<LayerInput> inputs;  ///< a layer that reads nothing lists the model's input
    Shape input;                     ///< the shape of the first
    Index readers = 0;               ///< how often later layers list it among their inputs
    Index positions = 0;  ///< of its output, or 0 if that is no sequence; starts as its input's
    bool learns = false;  ///< it uses a parameter that is trained
    bool needs_gradient = false;               ///< it learns, or some layer that it depends on does
    Precision precision = Precision::float32;  ///< the model's
    bool is_adapter = false;                   ///< it is a part of one of Model::lora's adapters
    Index own_position = 0;                    ///< among the layers that are not

    // Its type's resolve() sets these.
    /// Of its output and of that output's gradient. It starts as the widest of its inputs'.
    Precision storage = Precision::float32;
    /// Whether it uses its inputs and its weight only after rounding them to `precision`.
    bool rounds_factors = false;
    Shape output;     ///< starts as the input's shape
    Index grain = 1;  ///< the leaf length of a sum over its neurons; starts as the source's
    std::vector<ParameterSpec> parameters;
    Index fan_in = 0;  ///< the multiply-adds that one output value takes
    WeightForm weights;
    SplitHints split;
    SequenceNeeds sequence;
    Centring centring;

    /// The layer that it reads first; none for the model's input.
    std::optional<std::size_t> source() const { return inputs[0].source; }
    const LayerOptions& options() const { return type->options; }
    /// How many times it acts on one sample: once, or once at each position.
    Index columns() const { return std::max<Index>(positions, 1); }
    bool ghost() const { return weights.blocks > 0; }
    std::string_view type_name() const;
    /// Keys its random numbers. Adapters leave those of the other layers as they were.
    Index random_key() const {
        return is_adapter ? (Index{1} << 23) + static_cast<Index>(position) : own_position;
    }
    /// The layer must have a parameter.
    NeuronWeights weights_of(Index neuron) const;
    /// For one sample and position, going forward.
    double multiply_adds() const {
        return static_cast<double>(fan_in) * static_cast<double>(output.size());
    }
    /// "layer.NAME.SETTING", for a SettingError.
    std::string key(std::string_view setting) const;

    /// For a layer that is made of products: it rounds their factors and its output.
    void round_products() {
        rounds_factors = true;
        storage = precision;
    }
    bool is_in_bfloat16() const { return precision == Precision::bfloat16; }

    /// Takes the grain from the layer's key, or else writes the default into it. The grain counts
    /// the layer's neurons, unless `count` says how many other things it does.
    void resolve_grain(std::optional<Index>& setting, std::optional<Index> count = {});
};

/// The layers in job order, and which reads which.
struct Graph {
    Model model;  ///< with names, grains and blocks written out; it resolves to itself
    std::vector<GraphNode> layers;
    std::vector<GraphOutput> outputs{};
    Index token_positions = 0;
    bool has_sequences = false;
    /// Whether a step may have any number of tokens. All of its sequences then have that many
    /// positions.
    bool takes_any_length = false;

    /// Which of the outputs is the last layer.
    std::size_t last_output() const;
    /// The number of the output of this name. Throws an InputError that lists them if there is
    /// none.
    std::size_t find_output(std::string_view name) const;
    Shape output() const { return layers.back().output; }
    std::vector<std::string> layer_names() const;
    /// The tokens of a sample, if the model's only input is tokens; otherwise 0.
    Index positions() const { return token_positions; }
    /// The longest sequence that every layer can take, if any has a limit.
    std::optional<Index> position_limit() const;
    /// `run.dense_split`, with its default for this model filled in.
    DenseSplit dense_split(std::optional<DenseSplit> setting) const {
        return setting.value_or(has_sequences ? DenseSplit::automatic : DenseSplit::neurons);
    }

    /// Throws an InputError that lists the layers when there is none of this name.
    std::size_t find(std::string_view name) const;
};

/// What a layer may need to know about the model round it while it is resolved.
struct ModelOutline {
    const Model& settings;
    std::span<const std::shared_ptr<LayerType>> before;  ///< the job's layers on either side of it
    std::span<const std::shared_ptr<LayerType>> after;
    std::span<GraphNode> earlier;
    int ranks;
};

/// Checks a model and fills in its defaults. `ranks` matters only to `blocks_from_ranks`.
Graph resolve(const Model& model, int ranks);

/// The largest vocabulary. Tokens are kept as float32, which holds whole numbers up to this.
constexpr Index vocabulary_limit = Index{1} << 24;

/// Whether a value is a whole number from 0 to count - 1, as a token or a class must be.
inline bool is_index(float value, Index count) {
    return value >= 0 && value < static_cast<float>(count) &&
           value == static_cast<float>(static_cast<Index>(value));
}

/// Throws a SettingError for this key unless the shape is within `size_limit`.
void check_size(const std::string& key, Shape shape);

/// Whether a name holds only letters, digits, _ and -, as those of layers and parameters must.
bool is_plain_name(std::string_view name);

/// The options with the default of `sample_grain` filled in. That depends on the model's precision.
TrainOptions with_sample_grain(TrainOptions train, const Model& model);

Index default_grain(Index size);
std::string default_layer_name(std::size_t position);

}  // namespace ganglion
