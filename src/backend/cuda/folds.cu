// The reductions that are not matrix products.

#include "backend/cuda/batches.cuh"
#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/fold.cuh"
#include "backend/formulas.hpp"

namespace ganglion::gpu {
namespace {

__device__ Range leaf_of(Range all, Index length, Index leaf) {
    return intersect(Range{leaf * length, (leaf + 1) * length}.shifted(all.begin), all);
}

/// A folder whose leaves were computed beforehand.
template <class Folder>
struct StoredLeaves : Folder {
    typename Folder::State* stored;  ///< [leaf][column]
    Index count;                     ///< of columns

    __device__ auto leaf(Index column, Index number) const {
        return stored[number * count + column];
    }
};

/// A thread has one leaf. Without the bounds, nvcc saves registers by not starting loads together.
template <class Folder>
__global__ void __launch_bounds__(fold_threads, 4)
    leaf_kernel(StoredLeaves<Folder> folder, Divider<std::uint64_t> columns, Index leaves) {
    const Index threads = Index{gridDim.x} * blockDim.x;
    for (Index i = Index{blockIdx.x} * blockDim.x + threadIdx.x; i < folder.count * leaves;
         i += threads) {
        auto number = static_cast<std::uint64_t>(i);
        const auto column = static_cast<Index>(columns.take(number));
        folder.stored[i] = folder.Folder::leaf(column, static_cast<Index>(number));
        if (leaves == 1) folder.finish(column, folder.stored[i]);
    }
}

/// Like fold_columns, for when the leaves are most of the work. A kernel of their own computes
/// them, so that they spread over the whole GPU, and neighbouring threads have neighbouring
/// columns.
template <class Folder>
void fold_leaves_first(Device& device, const char* name, const Folder& folder, Index columns,
                       Index leaves) {
    using State = typename Folder::State;
    const Index count = columns * leaves;
    const Index bytes = count * Index{sizeof(State)};
    float* const room = device.scratch.floats(bytes / Index{sizeof(float)});
    const StoredLeaves<Folder> stored{folder, reinterpret_cast<State*>(room), columns};
    const int threads = count < 1024 * device.processors ? 32 : fold_threads;
    launch(device, name, leaf_kernel<Folder>, {divide_up(count, threads), threads}, stored, columns,
           leaves);
    if (leaves > 1) fold_columns(device, name, stored, columns, leaves);
}

struct Adding {
    using State = float;
    __device__ static float join(float a, float b) { return a + b; }
};

/// Each row is a leaf, and the sums replace the first.
struct ColumnSummer : Adding {
    float* values;
    Index width;

    __device__ float leaf(Index column, Index row) const { return values[row * width + column]; }
    __device__ void finish(Index column, float sum) const { values[column] = sum; }
};

struct RowSummer : Adding {
    MatrixShape shape;
    Index length;
    StoredIn values;
    Slots parameter;
    const Update* rule;

    __device__ float leaf(Index row, Index number) const {
        const Range columns = leaf_of({0, shape.columns}, length, number);
        float sum = 0;
        along_row(values, columns.shifted(row * shape.columns), [&](float value) { sum += value; });
        return sum;
    }
    __device__ void finish(Index row, float sum) const {
        parameter.gradient[row] = sum + 0.0F;
        if (rule != nullptr) update_all(*rule, parameter.at(row), 1);
    }
};

struct SquareSummer : Adding {
    Index columns;
    Index grain;
    Index stride;
    const float* rows;
    float* sums;

    __device__ float leaf(Index row, Index number) const {
        const Range own = leaf_of({0, columns}, grain, number).shifted(row * stride);
        float sum = 0;
        along_row(rows, own, [&](float value) { sum = fmaf(value, value, sum); });
        return sum;
    }
    __device__ void finish(Index row, float sum) const { sums[row] = sum; }
};

/// Each column is one channel of one leaf of samples. Each image row is a leaf of that column's
/// tree.
struct ChannelSummer {
    struct State {
        float plain;
        float weighted;
    };

    ChannelSums task;

    __device__ State leaf(Index column, Index row) const {
        const Image& x = task.x;
        const Index channel = column % x.channels();
        const Range samples = task.out.leaf(column / x.channels(), x.samples);
        const Index first =
            x.offset(x.first_pixel(task.out.rows.begin + row, samples.begin)) + channel;
        const float centre = task.centre[task.for_each_sample ? column : channel];
        State sums{};
        const auto load = [&](Index pixel) {
            const Index i = first + pixel * x.channels();
            return std::array{x.values()[i], task.factors ? task.factors[i] : 0.0F};
        };
        in_batches<32>({0, samples.size() * x.row_pixels()}, load, [&](std::array<float, 2> pair) {
            const float gap = pair[0] - centre;
            const float factor = task.factors ? pair[1] : gap;
            sums = {sums.plain + factor, fmaf(factor, gap, sums.weighted)};
        });
        return sums;
    }
    __device__ static State join(const State& a, const State& b) {
        return {a.plain + b.plain, a.weighted + b.weighted};
    }
    __device__ void finish(Index column, const State& sums) const {
        const Index channels = task.x.channels();
        float* const out = task.out.sums.get() + column / channels * channels + column;
        out[0] = sums.plain + 0.0F;
        out[channels] = sums.weighted + 0.0F;
    }
};

template <class Formula>
struct FormulaFolder {
    using State = typename Formula::State;

    Formula formula;
    Range rows;
    Index grain;
    State* states;

    __device__ State leaf(Index column, Index number) const {
        const Range own = leaf_of(rows, grain, number);
        State state = formula.term(own.begin, column);
        for (Index row = own.begin + 1; row < own.end; ++row)
            state = join(state, formula.term(row, column));
        return state;
    }
    __device__ static State join(const State& a, const State& b) { return Formula::join(a, b); }
    __device__ void finish(Index column, const State& state) const { states[column] = state; }
};

/// Joining moments takes a division, past which nvcc moves no load. It would also move the loads of
/// in_batches down to their joins, but leaves those that have a condition where they are.
template <>
__device__ SampleMoments::State FormulaFolder<SampleMoments>::leaf(Index column,
                                                                   Index number) const {
    constexpr int batch = 16;
    const Range own = leaf_of(rows, grain, number);
    State state = formula.term(own.begin, column);
    for (Index first = own.begin + 1; first < own.end; first += batch) {
        const auto count = static_cast<int>(std::min<Index>(batch, own.end - first));
        float values[batch];
#pragma unroll
        for (int i = 0; i < batch; ++i)
            values[i] = i < count ? formula.term(first + i, column).mean : 0;
#pragma unroll
        for (int i = 0; i < batch; ++i) {
            if (i < count) state = join(state, MeanVariance().lift(values[i], first + i));
        }
    }
    return state;
}

}  // namespace

void CudaBackend::compute(const AddRows& task) {
    if (task.rows == 1) return;
    fold_columns(device_, "the sum over leaves of samples",
                 ColumnSummer{{}, task.values, task.width}, task.width, task.rows);
}

void CudaBackend::compute(const SumRows& task) {
    const char* const name = "the bias's gradient kernel";
    const RowSummer summer{{}, task.shape, task.leaf, task.values, task.parameter, task.update};
    const Index leaves = divide_up(task.shape.columns, task.leaf);
    if (std::min(task.leaf, task.shape.columns) > 32)
        return fold_leaves_first(device_, name, summer, task.shape.rows, leaves);
    fold_columns(device_, name, summer, task.shape.rows, leaves);
}

void CudaBackend::compute(const SumSquares& task) {
    const MatrixShape shape = task.shape;
    fold_columns(
        device_, "the clipping kernel",
        SquareSummer{{}, shape.columns, task.leaf, task.order.width, task.matrix, task.sums},
        shape.rows, divide_up(shape.columns, task.leaf));
}

void CudaBackend::compute(const ChannelSums& task) {
    fold_leaves_first(device_, "batch norm's sums kernel", ChannelSummer{task}, task.out.count / 2,
                      task.out.rows.size());
}

void CudaBackend::compute(const Fold& task) {
    std::visit(
        [&]<class Formula>(const Formula& formula) {
            const char* const name = "a formula's fold kernel";
            const FormulaFolder<Formula> folder{
                formula, task.rows, task.grain,
                static_cast<typename Formula::State*>(task.states.get())};
            const Index leaves = divide_up(task.rows.size(), task.grain);
            // With a vocabulary's many leaves, a block of fold_columns would read only one column.
            if constexpr (std::is_same_v<Formula, CrossEntropy> ||
                          std::is_same_v<Formula, LabelCrossEntropy>) {
                if (leaves > fold_threads)
                    return fold_leaves_first(device_, name, folder, task.columns, leaves);
            }
            fold_columns(device_, name, folder, task.columns, leaves);
        },
        task.formula);
}

}  // namespace ganglion::gpu
