#pragma once

// How a job's data is prepared when its weights come from a checkpoint.

#include <ganglion/dataset.hpp>

namespace ganglion {

/// The checkpoint that a job resumes or continues, or an empty path. Checkpoints whose record of
/// the data is damaged are passed over; the launch reports them later.
Path continued_checkpoint(const FitOptions& fit);

/// What a job takes from the checkpoint that it continues, or from `train.init` if that is empty.
Preparation inherited_preparation(const Job& job, const Path& continued);

}  // namespace ganglion
