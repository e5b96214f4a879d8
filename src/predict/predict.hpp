#pragma once

// The parts of `predict` that also serve a network which is already in memory.

#include "data/files.hpp"
#include "predict/prediction_files.hpp"
#include "store/checkpoint.hpp"

namespace ganglion {

/// How to read new data for a run's weights. `table` has the delimiter and the like.
Expectation prediction_expectation(const Job& job, const DataRecord& record,
                                   DataOptions table = {});

/// Fills and scales new data as the run did its training data.
Dataset as_trained(const Dataset& data, const DataRecord& record);

/// The samples that have all that a score needs; nothing if there are none.
std::optional<Dataset> samples_to_score(const Dataset& data, const Job& job,
                                        const ModelInterface& model);

/// What there is to compute for data from as_trained(). The arguments must outlive the result.
std::unique_ptr<Predictions> predictions_of(Engine& engine, const RunRecord& record,
                                            const Dataset& data, const PredictOptions& options);

}  // namespace ganglion
