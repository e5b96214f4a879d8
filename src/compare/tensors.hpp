#pragma once

#include <ganglion/analysis.hpp>

#include "hdf5/input_file.hpp"

namespace ganglion {

/// One element that differs between two tensors.
struct Unequal {
    Index position;  ///< in row-major order
    double a;
    double b;
    std::optional<Index> ulps;
};

struct TensorResult {
    TensorDifferences summary;
    std::optional<Unequal> first{};
    std::array<Digest, 2> digests{};  ///< the digest of the rows that were read from each tensor
};

/// Compares the first `rows` rows of two tensors of numbers, a few MiB at a time.
TensorResult compare_tensors(const StoredTensor& a, const StoredTensor& b, Index rows,
                             const DiffOptions& options);

/// The parts of a tensor's path. "/optimizer/fc1/bias/mean" has the group "optimizer", the layer
/// "fc1" and the tensor "bias/mean". Parts that a path lacks are empty.
struct TensorName {
    explicit TensorName(const std::string& path);

    std::string group;
    std::string layer;
    std::string tensor;
};

/// Sorts paths into the order in which a step computes them.
void sort_by_computation(std::vector<std::string>& paths, const std::vector<std::string>& layers);

}  // namespace ganglion
