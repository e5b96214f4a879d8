#pragma once

// Means and deviations of the training data, for each of some equal runs of a sample's values.

#include <ganglion/dataset.hpp>

namespace ganglion {

Scaling standardization(const Dataset& train, Index groups);
TargetScaling target_standardization(const Dataset& train, Index groups);

/// Makes the targets read as the network learns them. An empty scaling does nothing.
Dataset scale_targets(const Dataset& data, const TargetScaling& scaling);

/// Turns output number `output` of `outputs` back into the targets' own units.
inline double in_target_units(const TargetScaling& scaling, Index output, Index outputs,
                              float value) {
    if (scaling.mean.empty()) return value;
    const Index group = output / (outputs / std::ssize(scaling.mean));
    return value * scaling.deviation[group] + scaling.mean[group];
}

}  // namespace ganglion
