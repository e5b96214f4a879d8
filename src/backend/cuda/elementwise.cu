// Kernels with a thread for each value.

#include <numeric>

#include "backend/activation.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/launch.cuh"
#include "backend/dropout.hpp"
#include "backend/formulas.hpp"

namespace ganglion::gpu {
namespace {

/// Enumerates a view in memory order, so that a warp's writes are coalesced.
class InOrderOf {
public:
    explicit InOrderOf(const View& view)
        : axes_(fastest_first(view)),
          digits_(view.size[axes_[0]], view.size[axes_[1]], view.size[axes_[2]]) {}

    __device__ Position operator()(Index number) const {
        const Position digits = digits_(number);
        Position position{};
#pragma unroll
        for (int i = 0; i < 16; ++i) {
            if (axes_[i / 4] == i % 4) position[i % 4] = digits[i / 4];
        }
        return position;
    }

private:
    static std::array<int, 4> fastest_first(const View& view) {
        std::array axes{0, 1, 2, 3};
        std::sort(axes.begin(), axes.end(),
                  [&](int a, int b) { return view.stride[a] < view.stride[b]; });
        return axes;
    }

    std::array<int, 4> axes_;
    Digits digits_;
};

/// The position of one value in an image. `channel` counts from the box's first channel.
struct Pixel {
    Index row;
    Index sample;
    Index column;
    Index channel;
};

class PixelsOf {
public:
    explicit PixelsOf(const Image& image)
        : box_(image.box), digits_(image.channels(), image.box.columns.size(), image.samples) {}

    __device__ Pixel operator()(Index number) const {
        const Position p = digits_(number);
        return {box_.rows.begin + p[3], p[2], box_.columns.begin + p[1], p[0]};
    }

private:
    Box box_;
    Digits digits_;
};

__device__ void pool_one(const PoolForward& task, Pixel out, Index number) {
    const Sliding down = Sliding::down(task.window);
    const Sliding across = Sliding::across(task.window);
    const Range rows = intersect(down.inputs(out.row), {0, task.input_shape.rows});
    const Range columns = intersect(across.inputs(out.column), {0, task.input_shape.columns});
    float sum = 0;
    float best = 0;
    Index winner = -1;
    for (Index y = rows.begin; y < rows.end; ++y) {
        for (Index x = columns.begin; x < columns.end; ++x) {
            const float value = task.input.at(y, out.sample, x)[out.channel];
            sum += value;
            if (winner >= 0 && (value <= best || best != best)) continue;
            best = value;
            winner = (y - down.first_input(out.row)) * across.kernel + x -
                     across.first_input(out.column);
        }
    }
    const bool largest = task.winners != nullptr;
    task.output.data[number] = largest ? best : sum / static_cast<float>(task.window.kernel.size());
    if (largest) task.winners[number] = static_cast<float>(winner);
}

/// Computes Sliding::outputs for one input, using a Divider in place of division.
__device__ Range windows_over(Index input, Sliding sliding, const Divider<std::uint64_t>& stride) {
    auto last = static_cast<std::uint64_t>(input + sliding.padding);
    auto earlier =
        static_cast<std::uint64_t>(sliding.kernel - 1 + sliding.stride) - stride.take(last);
    stride.take(earlier);
    return {static_cast<Index>(last + 1 - earlier), static_cast<Index>(last + 1)};
}

__device__ float unpool_one(const PoolBackward& task, Pixel in, Range rows, Range columns) {
    const Sliding down = Sliding::down(task.window);
    const Sliding across = Sliding::across(task.window);
    float sum = 0;
    for (Index row = rows.begin; row < rows.end; ++row) {
        for (Index column = columns.begin; column < columns.end; ++column) {
            const float* const delta = task.delta.at(row, in.sample, column) + in.channel;
            const Index tap = (in.row - down.first_input(row)) * across.kernel + in.column -
                              across.first_input(column);
            if (task.winners == nullptr) {
                sum += *delta / static_cast<float>(task.window.kernel.size());
            } else if (task.winners[delta - task.delta.data] == static_cast<float>(tap)) {
                sum += *delta;
            }
        }
    }
    return sum;
}

template <class Formula>
struct ByRowAndColumn {
    Formula formula;
    Divider<std::uint64_t> columns;

    __device__ void operator()(Index number) const {
        auto row = static_cast<std::uint64_t>(number);
        const auto column = static_cast<Index>(columns.take(row));
        formula(static_cast<Index>(row), column);
    }
};

}  // namespace

void CudaBackend::copy(const View& from, const View& to) {
    const InOrderOf position(to);
    for_each(device_, "the copy kernel", to.count(), [=] __device__(Index i) {
        const Position p = position(i);
        at(to, p) = at(from, p);
    });
}

void CudaBackend::add(const View& a, const View& b, const View& sum) {
    const InOrderOf position(sum);
    for_each(device_, "the add kernel", sum.count(), [=] __device__(Index i) {
        const Position p = position(i);
        at(sum, p) = at(a, p) + at(b, p);
    });
}

void CudaBackend::dropout(const DropoutMask& mask, const View& from, const View& to) {
    const InOrderOf position(to);
    const DropoutRule rule(mask);
    for_each(device_, "the dropout kernel", to.count(), [=] __device__(Index i) {
        const Position p = position(i);
        const auto bits = rule.draw(p);
        const Index lane = rule.lane(p);
        at(to, p) = rule.apply(at(from, p), lane < 2 ? (lane == 0 ? bits[0] : bits[1])
                                                     : (lane == 2 ? bits[2] : bits[3]));
    });
}

void CudaBackend::activate(Activation kind, const float* input, float* output, Index count) {
    for_each(device_, "the activation kernel", count,
             [=] __device__(Index i) { output[i] = activated(kind, input[i]); });
}

void CudaBackend::activate_backward(Activation kind, const float* saved, float* gradient,
                                    Index count) {
    for_each(device_, "the activation's gradient kernel", count, [=] __device__(Index i) {
        gradient[i] = activated_gradient(kind, saved[i], gradient[i]);
    });
}

void CudaBackend::update(const Update& rule, const Slots& slots, Index count) {
    for_each(device_, "the update kernel", count,
             [=] __device__(Index i) { update_all(rule, slots.at(i), 1); });
}

void CudaBackend::pool_forward(const PoolForward& task) {
    const PixelsOf pixel(task.output);
    for_each(device_, "the pooling kernel", task.output.size(),
             [=] __device__(Index i) { pool_one(task, pixel(i), i); });
}

void CudaBackend::pool_backward(const PoolBackward& task) {
    const PixelsOf pixel(task.input_gradient);
    const Divider<std::uint64_t> row_stride(task.window.stride.rows);
    const Divider<std::uint64_t> column_stride(task.window.stride.columns);
    for_each(device_, "the pooling's gradient kernel", task.input_gradient.size(),
             [=] __device__(Index i) {
                 const Pixel in = pixel(i);
                 const Range rows = windows_over(in.row, Sliding::down(task.window), row_stride);
                 const Range columns =
                     windows_over(in.column, Sliding::across(task.window), column_stride);
                 const float sum = unpool_one(task, in, intersect(rows, task.delta.box.rows),
                                              intersect(columns, task.delta.box.columns));
                 task.input_gradient.data[i] =
                     task.fused_derivative == Activation::identity
                         ? sum
                         : activated_gradient(task.fused_derivative, task.saved[i], sum);
             });
}

void CudaBackend::channel_map(const ChannelMap& task) {
    const Divider<std::uint64_t> channels(task.x.channels());
    for_each(device_, "the batch norm kernel", task.x.size(), [=] __device__(Index i) {
        auto pixel = static_cast<std::uint64_t>(i);
        const std::uint64_t c = channels.take(pixel);
        const float out = fmaf(task.x.data[i] - task.centre[c], task.slope[c], task.offset[c]);
        task.out[i] = task.extra != nullptr ? fmaf(task.extra[i], task.gain[c], out) : out;
    });
}

void CudaBackend::map(const Map& task) {
    std::visit(
        [&]<class Formula>(const Formula& formula) {
            for_each(device_, "a formula's kernel", task.rows * task.columns,
                     ByRowAndColumn<Formula>{formula, task.columns});
        },
        task.formula);
}

}  // namespace ganglion::gpu
