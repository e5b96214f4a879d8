#pragma once

// Whether data fits a model. Each check throws an InputError that names the file.

#include <ganglion/dataset.hpp>

namespace ganglion {

/// One target for a sample is a class, except for a model with one output that is no logit.
inline bool has_classes(const Dataset& data, Index outputs, LossKind loss) {
    return data.target_width() == 1 && (outputs > 1 || loss == LossKind::cross_entropy);
}

/// With its channels first, if they are last and `input` is an image that says so.
Dataset oriented(const Dataset& data, Shape input);

void check_inputs(const Dataset& data, Shape input);
void check_targets(const Dataset& data, Index outputs, LossKind loss);

}  // namespace ganglion
