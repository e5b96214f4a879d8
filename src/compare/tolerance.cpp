#include "compare/tolerance.hpp"

#include <cmath>

#include <fmt/format.h>

#include "hdf5/input_file.hpp"

namespace ganglion {
namespace {

// TF32 changes a product by about 0.05%. That can flip a ReLU or change which element a max pool
// takes, which changes a whole term of a gradient. So the tolerance applies to the RMS of a whole
// tensor, and is looser for gradients.
constexpr double forward_share = 0.01;
constexpr double gradient_share = 0.25;
// Some gradients are zero apart from rounding, such as that of a bias before a batch norm.
constexpr double least_allowance = 1e-6;

double rms_of(const StoredTensor& tensor) {
    double squares = 0;
    std::vector<double> values;
    for (const Slab& piece : pieces_of(tensor.shape(), {0, tensor.rows()})) {
        values.resize(piece.size());
        tensor.read(piece, Element::float64, values.data());
        for (const double value : values) squares += value * value;
    }
    return std::sqrt(squares / static_cast<double>(std::max<Index>(product(tensor.shape()), 1)));
}

}  // namespace

std::string fast_tolerance() {
    return fmt::format(
        "the RMS of a tensor's differences is at most {} plus {}% of its own RMS, or {}% for a "
        "gradient",
        least_allowance, 100 * forward_share, 100 * gradient_share);
}

Comparison compare_fast(const Path& exact, const Path& fast) {
    Comparison result{.tensors = diff(exact, fast, {.all = true}).tensors};
    const InputFile file(exact);
    for (const TensorDifferences& tensor : result.tensors) {
        const double share = tensor.path.ends_with("_grad") ? gradient_share : forward_share;
        const double allowance = least_allowance + share * rms_of(file.tensor(tensor.path));
        if (tensor.problem.empty() && tensor.rms <= allowance) continue;
        result.first = diff(exact, fast, {.atol = allowance, .only = {tensor.path}}).first;
        result.notes.push_back(
            fmt::format("the differences in {} have an RMS of {:.3g}, where {:.3g} is allowed",
                        tensor.path, tensor.rms, allowance));
        break;
    }
    return result;
}

}  // namespace ganglion
