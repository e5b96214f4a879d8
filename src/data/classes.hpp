#pragma once

#include "data/files.hpp"

namespace ganglion {

/// If the targets are classes, gives them as the numbers of the model's outputs. A file may have
/// them as rows of zeros with a single one, as named codes, or as any whole numbers. Other targets,
/// and those that do not fit, come back as they are for check_targets to judge.
SharedArray number_classes(const SharedArray& targets, const ModelInterface& model,
                           const Expectation& expected);

}  // namespace ganglion
