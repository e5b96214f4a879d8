#pragma once

// Checks that data fits a model. Each check throws an InputError that names the file.

#include <ganglion/dataset.hpp>

namespace ganglion {

struct Graph;

/// What a model takes in and gives out.
struct ModelInterface {
    /// One of Model::inputs.
    struct Input : NamedInput {
        Index vocabulary;  ///< 0 unless it is tokens
    };

    Shape input;
    Shape output;  ///< of a sequence, at one position
    LossKind loss = LossKind::cross_entropy;
    std::optional<Index> ignore_class{};
    Index positions = 0;                 ///< 0 unless the only input is tokens
    Index vocabulary = 0;                ///< the tokens that all of its embeddings have
    Index output_positions = positions;  ///< 0 unless the output is a sequence
    bool takes_any_length = true;
    std::string output_name{};
    std::vector<Input> inputs{};
    /// The model as each of Model::outputs sees it. The fields above are for the last layer.
    std::vector<ModelInterface> outputs{};

    static ModelInterface of(const Graph& graph, const TrainOptions& train);
    /// With one of Graph::outputs as its only output.
    static ModelInterface of_output(const Graph& graph, const TrainOptions& train,
                                    std::size_t output);

    bool has_names() const { return !inputs.empty() || !outputs.empty(); }
    Index columns_per_sample() const { return std::max<Index>(output_positions, 1); }
    /// Whether the loss takes the outputs for the logits or probabilities of classes.
    bool has_logits() const { return loss == LossKind::cross_entropy || loss == LossKind::bce; }
    bool ignores(float label) const {
        return ignore_class && label == static_cast<float>(*ignore_class);
    }
};

/// Whether the data is a list of examples.
bool has_examples(const Dataset& data);
/// Whether it is, and their targets are their next tokens rather than a label each.
bool has_next_tokens(const Dataset& data);

enum class TargetKind { values, classes, pixel_classes };

/// A single target for each sample, or for each position of a sequence, is a class. The exception
/// is a model with one output and a loss other than cross entropy, for which it is a value. Under
/// cross entropy, one target for each pixel of the output is that pixel's class.
inline TargetKind target_kind(const Dataset& data, const ModelInterface& model) {
    if (has_next_tokens(data)) return TargetKind::classes;
    const Shape output = model.output;
    const bool entropy = model.loss == LossKind::cross_entropy;
    if (data.target_width() == model.columns_per_sample() && (output.size() > 1 || entropy))
        return TargetKind::classes;
    const bool per_pixel =
        entropy && output.image && output.channels > 1 && data.target_width() == output.pixels();
    return per_pixel ? TargetKind::pixel_classes : TargetKind::values;
}

inline std::vector<Index> channels_last_extents(Shape image) {
    std::vector<Index> extents = image.extents();
    std::rotate(extents.begin(), extents.begin() + 1, extents.end());
    return extents;
}

/// False if `train.ignore_class`, or weights of 0, leave no target.
bool counts_any_target(const Dataset& data, const ModelInterface& model);

void check_inputs(const Dataset& data, const ModelInterface& model);
void check_targets(const Dataset& data, const ModelInterface& model);

}  // namespace ganglion
