#pragma once

#include <ganglion/analysis.hpp>

#include "compare/tensor_files.hpp"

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
    std::array<Digest, 2>
        digests{};  ///< of the rows that were read, if they are float32 or float64
};

/// Compares the first `rows` rows of two tensors, a few MiB at a time. Numbers of different types
/// are equal if they have the same value.
TensorResult compare_tensors(const TensorReader& a, const TensorReader& b, Index rows,
                             const DiffOptions& options);

/// Gives a difference the values and the index of an element, in a tensor of this shape.
void describe_element(Difference& found, const Unequal& where, const std::vector<Index>& shape);

/// Whether `only` is empty, or has the tensor's name, its layer's, LAYER/TENSOR or its path.
bool is_chosen(const std::string& path, const std::vector<std::string>& only);

/// Compares two files of any format by the names of their tensors. Either may be "FILE:/TENSOR".
Comparison diff_any_files(const Path& a, const Path& b, const DiffOptions& options);

/// The parts of a tensor's path. "/optimizer/fc1/bias/mean" has the group "optimizer", the layer
/// "fc1" and the tensor "bias/mean". Parts that a path lacks are empty.
struct TensorName {
    explicit TensorName(const std::string& path);

    std::string group;
    std::string layer;
    std::string tensor;
};

/// Sorts paths into the order in which a step computes them. With no `layers`, they are sorted
/// by name, with 2 before 10.
void sort_by_computation(std::vector<std::string>& paths, const std::vector<std::string>& layers);

}  // namespace ganglion
