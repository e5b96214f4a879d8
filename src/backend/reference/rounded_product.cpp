#include "backend/reference/rounded_product.hpp"

#include "backend/reference/reference_backend.hpp"
#include "backend/tensor_core.hpp"
#include "partition/tree.hpp"

namespace ganglion {
namespace {

/// The rounded values of one line of a factor, by leaf and term.
class RoundedLine {
public:
    RoundedLine(const RoundedProduct& task, const ProductFactor& factor)
        : factor_(factor), offsets_(task.terms), values_(task.terms) {
        for (Index term = 0; term < task.terms; ++term)
            offsets_[term] =
                term / task.leaf() * factor.leaf_stride + factor.terms.offset(term % task.leaf());
    }

    const float* read(Index batch, Index line) {
        const Index start =
            factor_.first + factor_.batches.offset(batch) + factor_.lines.offset(line);
        for (std::size_t term = 0; term < values_.size(); ++term)
            values_[term] = Bfloat16::nearest(factor_.values()[start + offsets_[term]]);
        return values_.data();
    }

private:
    const ProductFactor& factor_;
    std::vector<Index> offsets_;
    std::vector<float> values_;
};

}  // namespace

float sum_of_products(const RoundedProduct& task, const float* left, const float* right) {
    const Index leaf = task.leaf();
    return ordered_sum(task.leaves(), 1, [&](float zero, Index number) {
        return add_by_chain(zero, task.terms_of(number), [&](Index term) {
            return FactorPair{left[number * leaf + term], right[number * leaf + term]};
        });
    });
}

void ReferenceBackend::compute(const RoundedProduct& task) {
    const ProductResult& out = task.out;
    const Index columns = task.columns();
    RoundedLine left(task, task.left);
    RoundedLine right(task, task.right);
    for (Index batch = 0; batch < task.batches(); ++batch) {
        for (Index row = 0; row < task.rows(); ++row) {
            const float* const own = left.read(batch, row);
            const Index start = out.first + out.batches.offset(batch) + out.rows.offset(row);
            for (Index column = 0; column < columns; ++column) {
                float sum = sum_of_products(task, own, right.read(batch, column));
                if (task.bias != nullptr)
                    sum += task.bias[task.bias_by_column ? batch * columns + column : row];
                if (task.activation == Activation::relu) sum = activated<Activation::relu>(sum);
                out.values().set(start + column, sum);
            }
        }
    }
}

}  // namespace ganglion
