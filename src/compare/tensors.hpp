#pragma once

#include <ganglion/analysis.hpp>

#include "hdf5/input_file.hpp"

namespace ganglion {

struct Unequal {
    Index position;  ///< in row-major order
    double a;
    double b;
    std::optional<Index> ulps;
};

struct TensorResult {
    TensorDifferences summary;
    std::optional<Unequal> first{};
    std::array<Digest, 2> digests{};  ///< of what was read
};

/// Compares the first `rows` rows of two tensors of numbers, a few MiB at a time.
TensorResult compare_tensors(const StoredTensor& a, const StoredTensor& b, Index rows,
                             const DiffOptions& options);

/// What a tensor's path says: "/optimizer/fc1/bias/mean" is "bias/mean" of "fc1".
struct TensorName {
    explicit TensorName(const std::string& path);

    std::string group;
    std::string layer;
    std::string tensor;
};

/// Sorts paths into the order in which a step computes them.
void sort_by_computation(std::vector<std::string>& paths, const std::vector<std::string>& layers);

}  // namespace ganglion
