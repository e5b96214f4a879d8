#pragma once

// Checks of settings, shared by the job file and the C++ API. Each throws a SettingError.

#include <string>
#include <vector>

#include <ganglion/job.hpp>

#include "job/graph.hpp"

namespace ganglion {

void check_between(const std::string& key, Index value, Index least, Index most);
void check_fraction(const std::string& key, double value);  ///< at least 0 and below 1
void check_not_negative(const std::string& key, double value);

void validate(const DataOptions& data);
void validate(const InitOptions& init, const Graph& model);
void validate(const TrainOptions& train);
void validate(const Augment& augment, const Graph& model);
void validate(const RunOptions& run);
/// The ranks of one stage. Throws unless a launch and a model of `layers` can have this layout.
int group_size(const RunOptions& run, Index ranks, Index layers = size_limit);
void validate(const FitOptions& fit, const Graph& model);
void validate(const Job& job);

/// A sentence for each setting that is not at its default and yet has no effect.
std::vector<std::string> idle_settings(const Job& job);

}  // namespace ganglion
