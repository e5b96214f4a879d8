#pragma once

// Checks that data fits a model. Each check throws an InputError that names the file.

#include <ganglion/dataset.hpp>

namespace ganglion {

enum class TargetKind { values, classes, pixel_classes };

/// A single target for each sample is a class. The exception is a model with one output and a loss
/// other than cross entropy, for which it is a value. Under cross entropy, one target for each
/// pixel of the output is that pixel's class.
inline TargetKind target_kind(const Dataset& data, Shape output, LossKind loss) {
    const bool entropy = loss == LossKind::cross_entropy;
    if (data.target_width() == 1 && (output.size() > 1 || entropy)) return TargetKind::classes;
    const bool per_pixel = entropy && output.channels > 1 && data.target_width() == output.pixels();
    return per_pixel ? TargetKind::pixel_classes : TargetKind::values;
}

inline std::vector<Index> channels_last_extents(Shape image) {
    std::vector<Index> extents = image.extents();
    std::rotate(extents.begin(), extents.begin() + 1, extents.end());
    return extents;
}

/// The samples that have all their targets, if there are any.
std::optional<Dataset> with_whole_targets(const Dataset& data);

void check_inputs(const Dataset& data, Shape input);
void check_targets(const Dataset& data, Shape output, LossKind loss);

}  // namespace ganglion
