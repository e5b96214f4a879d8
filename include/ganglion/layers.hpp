#pragma once

/// \file
/// The settings of each built-in type of layer. docs/layers.md describes what the layers do.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <compare>
#include <ganglion/shape.hpp>

namespace ganglion {

/// The function that a layer applies to its output last.
enum class Activation {
    identity,
    relu,
    leaky_relu,
    sigmoid,
    tanh,
    gelu_tanh,
    gelu,
    silu,
    elu,
    softplus,
    relu6,
    hard_sigmoid,
    hard_swish,
    sin
};

/// The slope of Activation::leaky_relu below 0, unless a layer sets another.
constexpr float default_slope = 0.01F;

/// The settings that every type of layer has, besides its name and its activation function.
struct LayerOptions {
    /// The names of earlier layers, or "input" for the model's. By default, the layer before.
    std::vector<std::string> inputs{};
    float slope = default_slope;
    bool bias = true;
    /// If set, the first weights are normal with this deviation, and the first biases are 0.
    std::optional<float> init_std{};
    bool frozen = false;                  ///< its parameters are not trained
    float lr_scale = 1;                   ///< multiplies the learning rate of its parameters
    std::optional<float> weight_decay{};  ///< in place of TrainOptions::weight_decay
};

/// `broadcast`: a neuron sees every input. `ghost`: it sees its block of them and a halo.
enum class Connectivity { broadcast, ghost };

/// A value for `blocks` that means one block for each rank of the first launch.
constexpr Index blocks_from_ranks = -1;

/// A layer of `size` neurons, each with a bias and a weight for every input that it sees.
struct Dense {
    static constexpr std::string_view type = "dense";
    std::string name{};
    Index size = 0;
    Activation activation = Activation::identity;
    std::optional<Index> grain{};
    std::optional<Connectivity> connectivity{};
    std::optional<Index> blocks{};
    std::optional<Index> halo{};
    std::optional<Index> input_grain{};
    LayerOptions options{};
    std::string tied{};  ///< an embedding whose weights it uses in place of its own
};

/// What dropout keeps or drops as a whole. With `sample` on a residual branch, it is stochastic
/// depth.
enum class DropoutUnit { value, channel, sample };

/// Zeroes each value with probability `rate` in training, and scales up the rest to compensate.
struct Dropout {
    static constexpr std::string_view type = "dropout";
    std::string name{};
    double rate = 0.5;
    Activation activation = Activation::identity;
    LayerOptions options{};
    std::optional<DropoutUnit> unit{};  ///< by default, each value
};

/// Normalises all of a sample's values together, then applies a weight and a bias to each.
struct LayerNorm {
    static constexpr std::string_view type = "layer_norm";
    std::string name{};
    Activation activation = Activation::identity;
    float eps = 1e-5F;
    std::optional<Index> grain{};
    bool affine = true;  ///< if false, the weight stays at 1 and there is no bias
    LayerOptions options{};
};

/// What lies past the edges of an image: zeros, or the opposite edge.
enum class PaddingMode { zeros, circular, reflect, replicate };

/// A convolution of a signal, an image or a volume, with `filters` output channels.
struct Conv {
    static constexpr std::string_view type = "conv";
    std::string name{};
    Index filters = 0;
    Extent kernel{};
    Extent stride = 1;
    Extent padding = 0;  ///< or same_padding
    Activation activation = Activation::identity;
    std::optional<Index> grain{};
    Extent dilation = 1;
    Index groups = 1;
    PaddingMode padding_mode = PaddingMode::zeros;
    LayerOptions options{};
};

/// Takes the maximum of each window if `Largest` is true, and otherwise the average.
template <bool Largest>
struct Pool {
    static constexpr std::string_view type = Largest ? "max_pool" : "avg_pool";
    std::string name{};
    Extent kernel{};
    std::optional<Extent> stride{};  ///< defaults to the kernel size
    Extent padding = 0;
    Activation activation = Activation::identity;
    LayerOptions options{};
};

using MaxPool = Pool<true>;
using AvgPool = Pool<false>;

/// What batch norm normalises by in training. `batch` also updates the running statistics, and
/// `stored` uses those and leaves them alone.
enum class Statistics { batch, stored };

/// Normalises each channel of an image, or each neuron, over the whole batch.
struct BatchNorm {
    static constexpr std::string_view type = "batch_norm";
    std::string name{};
    Activation activation = Activation::identity;
    float eps = 1e-5F;
    float momentum = 0.1F;
    bool affine = true;  ///< if false, the weight stays at 1 and there is no bias
    LayerOptions options{};
    std::optional<Statistics> statistics{};  ///< by default `stored` if the layer is frozen
};

/// The adjoint of a convolution, which makes an image larger by its stride.
struct ConvTranspose {
    static constexpr std::string_view type = "conv_transpose";
    std::string name{};
    Index filters = 0;
    Extent kernel{};
    Extent stride = 1;
    Extent padding = 0;
    Extent output_padding = 0;
    Extent dilation = 1;
    Index groups = 1;
    Activation activation = Activation::identity;
    std::optional<Index> grain{};  ///< counts input channels
    LayerOptions options{};
};

/// How Upsample finds the values between its input's.
enum class Interpolation { nearest, linear };

/// Makes each axis of an image `scale` times as long.
struct Upsample {
    static constexpr std::string_view type = "upsample";
    std::string name{};
    Extent scale = 2;
    Interpolation mode = Interpolation::nearest;
    bool align_corners = false;
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// The mean of each channel of an image, as a vector.
struct GlobalAvgPool {
    static constexpr std::string_view type = "global_avg_pool";
    std::string name{};
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// Normalises each group of channels of each sample, then applies a weight and a bias to each
/// channel.
struct GroupNorm {
    static constexpr std::string_view type = "group_norm";
    std::string name{};
    Index groups = 0;
    float eps = 1e-5F;
    bool affine = true;  ///< if false, the weight stays at 1 and there is no bias
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// Divides all of a sample's values by their root mean square, then applies a weight to each.
struct RmsNorm {
    static constexpr std::string_view type = "rms_norm";
    std::string name{};
    float eps = 0x1p-23F;
    std::optional<Index> grain{};
    bool affine = true;  ///< if false, the weight stays at 1 and there is no bias
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// The sum of `options.inputs`, from left to right.
struct Add {
    static constexpr std::string_view type = "add";
    std::string name{};
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// The product of `options.inputs`, value by value, from left to right.
struct Multiply {
    static constexpr std::string_view type = "multiply";
    std::string name{};
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// The channels or features of `options.inputs`, one after another.
struct Concat {
    static constexpr std::string_view type = "concat";
    std::string name{};
    Activation activation = Activation::identity;
    LayerOptions options{};
    /// If set, each input is cut into this many equal parts, and the first parts of all come first.
    std::optional<Index> groups{};
};

/// An activation function alone.
struct ActivationLayer {
    static constexpr std::string_view type = "activation";
    std::string name{};
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// x * factor + offset, with constants that are not trained.
struct Scale {
    static constexpr std::string_view type = "scale";
    std::string name{};
    float factor = 1;
    float offset = 0;
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// The same values in the same order, in another shape.
struct Reshape {
    static constexpr std::string_view type = "reshape";
    std::string name{};
    std::vector<Index> shape{};  ///< one to four extents; one of them may be -1, for what is left
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// A learnt vector for each token. As the first layer, it makes the model's input a sequence of
/// tokens, and every later layer then acts at each position.
struct Embedding {
    static constexpr std::string_view type = "embedding";
    std::string name{};
    Index vocabulary = 0;
    Index size = 0;
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// Adds a learnt vector for each position. If it reads the model's input, it gives those alone.
struct PositionEmbedding {
    static constexpr std::string_view type = "position_embedding";
    std::string name{};
    std::optional<Index> vocabulary{};  ///< how many positions it has; by default the model's
    std::optional<Index> size{};        ///< by default its input's
    Activation activation = Activation::identity;
    LayerOptions options{};
    std::optional<Index> first{};    ///< the row of the first position; by default 0
    std::optional<bool> constant{};  ///< if true, every position takes that one row
};

/// Llama 3's way to stretch rotary positions over a longer context. A pair of features that makes
/// fewer than `low_freq_factor` turns in `original_positions` turns `factor` times as slowly. One
/// that makes more than `high_freq_factor` keeps its rate, and those in between are interpolated.
struct RotaryScaling {
    double factor = 1;
    double low_freq_factor = 1;
    double high_freq_factor = 4;
    Index original_positions = 8192;

    auto operator<=>(const RotaryScaling&) const = default;  // NOLINT(modernize-use-nullptr)
};

/// An RMS norm over each head of queries and of keys, in the layout that Attention's first part
/// writes. All heads of queries share one weight, and so do all heads of keys.
struct QkNorm {
    static constexpr std::string_view type = "qk_norm";
    std::string name{};
    Index heads = 0;
    std::optional<Index> kv_heads{};
    std::optional<Index> head_size{};
    float eps = 1e-6F;
    std::optional<Index> grain{};  ///< as in Attention
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// Attention with several heads. If it has a second input, the keys and values come from that,
/// through NAME_kv, and the queries through NAME_q. Otherwise it stands for three layers: NAME_qkv
/// is a dense layer that makes the queries, keys and values, NAME_heads attends, and NAME is the
/// dense output layer.
struct Attention {
    static constexpr std::string_view type = "attention";
    std::string name{};
    Index heads = 0;
    std::optional<Index> kv_heads{};   ///< heads of keys and values; by default `heads`
    std::optional<Index> head_size{};  ///< by default the input's size divided by `heads`
    bool causal = false;
    double rotary_base = 0;   ///< 0 for no rotary positions
    double dropout = 0;       ///< of the attention weights
    bool projections = true;  ///< if false, it is only the middle layer
    Activation activation = Activation::identity;
    LayerOptions options{};
    /// The heads of keys and values in one leaf of the projections' sums. It changes the bits.
    std::optional<Index> grain{};
    std::optional<Index> window{};  ///< a query sees only this many of the latest keys
    std::optional<RotaryScaling> rotary_scaling{};
    std::optional<float> qk_norm{};     ///< if set, a QkNorm with this `eps` follows NAME_qkv
    std::optional<bool> output_bias{};  ///< of the output layer; by default `options.bias`
    /// If true, LoRA gives the queries, keys and values one adapter together, and not one each.
    std::optional<bool> fused_qkv{};
};

enum class Pooling { first, mean, last };

/// Turns a sequence into one vector, from its example's own tokens and not from their padding.
struct SequencePool {
    static constexpr std::string_view type = "sequence_pool";
    std::string name{};
    Pooling mode = Pooling::mean;
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// Turns an image into a sequence of square patches, row by row. A patch's features go by channel,
/// row and column.
struct Patches {
    static constexpr std::string_view type = "patches";
    std::string name{};
    Index size = 1;
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// Takes the values of a sample in another order, as torch.as_strided does. That covers slices,
/// permutations, repetition and sums along axes. A sequence's values go by position and then
/// feature.
struct Rearrange {
    static constexpr std::string_view type = "rearrange";
    std::string name{};
    std::vector<Index> sizes{};
    std::vector<Index> strides{};
    Index offset = 0;
    Index summed = 0;            ///< how many of the last axes are added up
    std::vector<Index> shape{};  ///< of the output; by default the other sizes
    bool sequence = false;       ///< whether that shape is [positions, features]
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// Gives an image a border.
struct Pad {
    static constexpr std::string_view type = "pad";
    std::string name{};
    Extent before{};
    std::optional<Extent> after{};  ///< by default the same
    PaddingMode mode = PaddingMode::zeros;
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// Reads nothing, and gives its own weights for every sample, as a learnt scale or a class token
/// does.
struct Learned {
    static constexpr std::string_view type = "learned";
    std::string name{};
    std::vector<Index> shape{};
    float value = 0;  ///< that the weights start with, unless it has `init_std`
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// One direction of one layer of a long short-term memory. It stands for two layers: NAME_input is
/// a dense layer that gives each neuron's gates their terms from the input, and NAME is the
/// recurrence.
struct Lstm {
    static constexpr std::string_view type = "lstm";
    std::string name{};
    Index size = 0;
    bool reverse = false;     ///< goes from the last position to the first
    bool projections = true;  ///< if false, it is only the second layer
    std::optional<Index> grain{};
    Activation activation = Activation::identity;
    LayerOptions options{};
};

/// A gated recurrent unit, with the settings of an Lstm.
struct Gru {
    static constexpr std::string_view type = "gru";
    std::string name{};
    Index size = 0;
    bool reverse = false;
    bool projections = true;
    std::optional<Index> grain{};
    Activation activation = Activation::identity;
    LayerOptions options{};
};

}  // namespace ganglion
