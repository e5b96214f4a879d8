#pragma once

// Checks that data fits a model. Each check throws an InputError that names the file.

#include <ganglion/dataset.hpp>

namespace ganglion {

/// A single target for each sample is a class. The exception is a model with one output and a loss
/// other than cross entropy, for which it is a value.
inline bool has_classes(const Dataset& data, Index outputs, LossKind loss) {
    return data.target_width() == 1 && (outputs > 1 || loss == LossKind::cross_entropy);
}

/// The samples that have all their targets, if there are any.
std::optional<Dataset> with_whole_targets(const Dataset& data);

void check_inputs(const Dataset& data, Shape input);
void check_targets(const Dataset& data, Index outputs, LossKind loss);

}  // namespace ganglion
