// Compares the targets of a sequence model with its inputs.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "data/tokens.hpp"

namespace ganglion {
namespace {

/// Whether every target that counts is the input `shift` positions later. Data in which those
/// targets are all one token shows nothing, and gives false.
bool targets_repeat_inputs(const Dataset& data, Index shift, std::optional<Index> ignore_class) {
    const Index positions = data.features();
    if (data.target_width() != positions) return false;
    std::vector<float> inputs(positions);
    std::vector<float> targets(positions);
    std::optional<float> first;
    bool varied = false;
    for (Index sample = 0; sample < data.size(); ++sample) {
        data.input_array().read(data.row(sample), {0, positions}, inputs.data());
        data.read_targets(sample, {0, positions}, targets.data());
        for (Index i = 0; i + shift < positions; ++i) {
            const float target = targets[i];
            if (target < 0 || (ignore_class && target == static_cast<float>(*ignore_class)))
                continue;
            if (target != inputs[i + shift]) return false;
            if (!first) first = target;
            varied = varied || target != *first;
        }
    }
    return varied;
}

}  // namespace

bool predicts_next_tokens(const Dataset& data, std::optional<Index> ignore_class) {
    return has_next_tokens(data) || data.input_array().about().is_one_text ||
           targets_repeat_inputs(data, 1, ignore_class);
}

void refuse_unshifted_targets(const Dataset& data, std::optional<Index> ignore_class) {
    if (!targets_repeat_inputs(data, 0, ignore_class) || predicts_next_tokens(data, ignore_class))
        return;
    throw InputError(fmt::format(
        "{}: the targets equal the inputs in every sample, so the model would only have to copy "
        "its input. transformers shifts such labels itself, but Ganglion takes them as they are. "
        "To predict the next token, save x[:, :-1] and y[:, 1:], or one flat array of tokens with "
        "no y",
        data.target_array().name()));
}

}  // namespace ganglion
