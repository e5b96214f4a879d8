#pragma once

// The words that job files and messages use for enumerators.

#include <array>
#include <string_view>

#include <ganglion/model.hpp>
#include <ganglion/options.hpp>

namespace ganglion {

template <class... Words>
constexpr auto words(Words... list) {
    return std::array<std::string_view, sizeof...(list)>{list...};
}

// Each list is in the order of its enumeration.
constexpr auto names(Activation /*kind*/) {
    return words("identity", "relu", "leaky_relu", "sigmoid", "tanh", "gelu_tanh", "gelu", "silu",
                 "elu", "softplus", "relu6", "hard_sigmoid", "hard_swish", "sin");
}
constexpr auto names(PaddingMode /*kind*/) {
    return words("zeros", "circular", "reflect", "replicate");
}
constexpr auto names(DropoutUnit /*kind*/) { return words("value", "channel", "sample"); }
constexpr auto names(Pooling /*kind*/) { return words("first", "mean", "last"); }
constexpr auto names(ImageFilter /*kind*/) { return words("bilinear", "bicubic"); }
constexpr auto names(Interpolation /*kind*/) { return words("nearest", "linear"); }
constexpr auto names(Statistics /*kind*/) { return words("batch", "stored"); }
constexpr auto names(Connectivity /*kind*/) { return words("broadcast", "ghost"); }
constexpr auto names(LossKind /*kind*/) {
    return words("cross_entropy", "mse", "l1_lmax", "custom", "bce", "l1", "huber");
}
constexpr auto names(Optimizer /*kind*/) { return words("sgd", "adam", "adamw"); }
constexpr auto names(Schedule /*kind*/) { return words("constant", "cosine", "step", "linear"); }
constexpr auto names(BackendKind /*kind*/) { return words("reference", "openmp", "cuda"); }
constexpr auto names(ConvSplit /*kind*/) { return words("auto", "rows", "filters"); }
constexpr auto names(DenseSplit /*kind*/) { return words("neurons", "grid", "auto"); }
constexpr auto names(TextUnit /*kind*/) { return words("chars", "bytes"); }
constexpr auto names(Decay /*kind*/) { return words("all", "matrices"); }
constexpr auto names(Missing /*kind*/) { return words("error", "drop", "mean"); }
constexpr auto names(Monitor /*kind*/) {
    return words("loss", "accuracy", "precision", "recall", "f1", "iou", "perplexity", "mae",
                 "rmse", "r2");
}
constexpr auto names(Precision /*kind*/) { return words("float32", "bfloat16"); }
constexpr auto names(GpuMessages /*kind*/) { return words("auto", "nccl", "mpi"); }
constexpr auto names(Math /*kind*/) { return words("exact", "fast"); }

constexpr auto trace_tensor_names =
    words("activation", "activation_grad", "weight_grad", "window_weight_grad", "bias_grad");

template <class Enum>
constexpr std::string_view name_of(Enum value) {
    return names(value)[static_cast<std::size_t>(value)];
}

}  // namespace ganglion
