// Kernels with a thread for each value.

#include <numeric>

#include "backend/activation.hpp"
#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/fused_activation.cuh"
#include "backend/dropout.hpp"
#include "backend/formulas.hpp"
#include "backend/pooling.hpp"
#include "backend/resample.hpp"

namespace ganglion::gpu {
namespace {

/// Enumerates a view in memory order, so that a warp's writes are coalesced.
class InOrderOf {
public:
    explicit InOrderOf(const Strided& view)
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
    static std::array<int, 4> fastest_first(const Strided& view) {
        std::array axes{0, 1, 2, 3};
        std::sort(axes.begin(), axes.end(),
                  [&](int a, int b) { return view.stride[a] < view.stride[b]; });
        return axes;
    }

    std::array<int, 4> axes_;
    Digits digits_;
};

/// Whether two views have their values in the same order, with no gaps.
bool are_flat(const Strided& a, const Strided& b) {
    Index last = 0;
    for (int axis = 0; axis < 4; ++axis) {
        if (a.size[axis] > 1 && a.stride[axis] != b.stride[axis]) return false;
        last += (a.size[axis] - 1) * a.stride[axis];
    }
    return last == a.count() - 1;
}

/// Calls body(first, count) for each four values of a flat array, or fewer at its end.
template <class Body>
struct ByQuads {
    Index size;
    Body body;

    __device__ void operator()(Index quad) const {
        body(4 * quad, static_cast<int>(std::min<Index>(4, size - 4 * quad)));
    }
};

template <class Body>
void for_each_quad(const Device& device, const char* name, Index size, const Body& body) {
    for_each(device, name, divide_up(size, 4), ByQuads<Body>{size, body});
}

/// The position of one value in an image. `channel` counts from the box's first channel.
struct ImageValue {
    Pixel pixel;
    Index channel;
};

class ValuesOf {
public:
    explicit ValuesOf(const Image& image)
        : region_(image.region()),
          channels_(image.channels()),
          digits_(image.box.columns.size(), image.lines.size(), image.samples) {}

    __device__ ImageValue operator()(Index number) const {
        auto pixel = static_cast<std::uint64_t>(number);
        const auto channel = static_cast<Index>(channels_.take(pixel));
        const Position p = digits_(static_cast<Index>(pixel));
        return {{region_.rows.begin + p[3], p[2], region_.lines.begin + p[1],
                 region_.columns.begin + p[0]},
                channel};
    }

private:
    Region region_;
    Divider<std::uint64_t> channels_;
    Digits digits_;
};

/// Computes Sliding::outputs for one input, using a Divider in place of division.
__device__ Range windows_over(Index input, Sliding sliding, const Divider<std::uint64_t>& stride) {
    auto last = static_cast<std::uint64_t>(input + sliding.padding);
    auto earlier =
        static_cast<std::uint64_t>(sliding.kernel - 1 + sliding.stride) - stride.take(last);
    stride.take(earlier);
    return {static_cast<Index>(last + 1 - earlier), static_cast<Index>(last + 1)};
}

template <Activation Kind>
struct Activate {
    StoredIn input;
    StoredOut output;
    float slope;

    __device__ void operator()(Index first, int count) const {
        Quad values = Quad::load(input, first, count);
#pragma unroll
        for (float& x : values.at) x = activated<Kind>(x, slope);
        values.store(output, first, count);
    }
};

template <Activation Kind>
struct ActivateBackward {
    StoredIn saved;
    StoredOut gradient;
    float slope;

    __device__ void operator()(Index first, int count) const {
        const Quad points = Quad::load(saved, first, count);
        Quad values = Quad::load(gradient, first, count);
#pragma unroll
        for (int i = 0; i < 4; ++i)
            values.at[i] = activated_gradient<Kind>(points.at[i], values.at[i], slope);
        values.store(gradient, first, count);
    }
};

/// Computes `count` values of a ChannelMap from value `first` on, whose numbers start at `listed`.
__device__ void map_channels(const ChannelMap& task, Index first, Index listed, int count) {
    const Quad x = Quad::load(task.x.values(), first, count);
    const Quad centre = Quad::load(task.centre + listed, count);
    const Quad slope = Quad::load(task.slope + listed, count);
    Quad out = Quad::load(task.offset + listed, count);
#pragma unroll
    for (int i = 0; i < 4; ++i) out.at[i] = fmaf(x.at[i] - centre.at[i], slope.at[i], out.at[i]);
    if (task.extra) {
        const Quad extra = Quad::load(task.extra, first, count);
        const Quad gain = Quad::load(task.gain + listed, count);
#pragma unroll
        for (int i = 0; i < 4; ++i) out.at[i] = fmaf(extra.at[i], gain.at[i], out.at[i]);
    }
    fused_activation(task.activation, out).store(task.out, first, count);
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

/// Numbers the values of several updates one after another, so that they share a launch.
class UpdateList {
public:
    /// A power of two that keeps the kernel's arguments below CUDA's limit of 4 KiB.
    static constexpr std::size_t capacity = 64;

    explicit UpdateList(std::span<const UpdateTask> tasks) {
        for (std::size_t i = 0; i < capacity; ++i) {
            starts_[i] = size_;
            if (i >= tasks.size()) continue;
            tasks_[i] = tasks[i];
            size_ += tasks[i].count;
        }
    }

    Index size() const { return size_; }

    __device__ void operator()(Index number) const {
        unsigned own = 0;  // the last task that starts at or before this value
#pragma unroll
        for (unsigned step = capacity / 2; step > 0; step /= 2)
            own += starts_[own + step] <= number ? step : 0;
        update_all(*tasks_[own].rule, tasks_[own].slots.at(number - starts_[own]), 1);
    }

private:
    UpdateTask tasks_[capacity];
    Index starts_[capacity]{};
    Index size_ = 0;
};

}  // namespace

void CudaBackend::compute(const CopyValues& task) {
    const Strided& from = task.from;
    const Strided& to = task.to;
    if (are_flat(to, from)) {
        return for_each_quad(device_, "the copy kernel", to.count(),
                             [=] __device__(Index i, int count) {
                                 Quad::load(from.values(), i, count).store(to.values(), i, count);
                             });
    }
    const InOrderOf position(to);
    for_each(device_, "the copy kernel", to.count(), [=] __device__(Index i) {
        const Position p = position(i);
        to.set(p, from[p]);
    });
}

void CudaBackend::compute(const AddValues& task) {
    const Strided& a = task.a;
    const Strided& b = task.b;
    const Strided& sum = task.sum;
    if (are_flat(sum, a) && are_flat(sum, b)) {
        return for_each_quad(
            device_, "the add kernel", sum.count(), [=] __device__(Index i, int count) {
                fused_activation(task.activation, Quad::load(a.values(), i, count) +
                                                      Quad::load(b.values(), i, count))
                    .store(sum.values(), i, count);
            });
    }
    const InOrderOf position(sum);
    for_each(device_, "the add kernel", sum.count(), [=] __device__(Index i) {
        const Position p = position(i);
        sum.set(p, fused_activation(task.activation, a[p] + b[p]));
    });
}

void CudaBackend::compute(const ApplyDropout& task) {
    const Strided& from = task.from;
    const Strided& to = task.to;
    const InOrderOf position(to);
    const DropoutRule rule(task.mask);
    for_each(device_, "the dropout kernel", to.count(), [=] __device__(Index i) {
        const Position p = position(i);
        const auto bits = rule.draw(p);
        const Index lane = rule.lane(p);
        to.set(p, rule.apply(from[p], lane < 2 ? (lane == 0 ? bits[0] : bits[1])
                                               : (lane == 2 ? bits[2] : bits[3])));
    });
}

void CudaBackend::compute(const ApplyActivation& task) {
    with_activation(task.function.kind, [&](auto known) {
        for_each_quad(device_, "the activation kernel", task.count,
                      Activate<known.value>{task.input, task.output, task.function.slope});
    });
}

void CudaBackend::compute(const ActivationGradient& task) {
    with_activation(task.function.kind, [&](auto known) {
        for_each_quad(
            device_, "the activation's gradient kernel", task.count,
            ActivateBackward<known.value>{task.saved, task.gradient, task.function.slope});
    });
}

void CudaBackend::compute(const ApplyUpdates& updates) {
    const std::span<const UpdateTask> tasks = updates.list;
    for (std::size_t done = 0; done < tasks.size(); done += UpdateList::capacity) {
        const UpdateList list(tasks.subspan(done));
        for_each(device_, "the update kernel", list.size(), list);
    }
}

void CudaBackend::compute(const PoolForward& task) {
    const ValuesOf values(task.output);
    for_each(device_, "the pooling kernel", task.output.size(), [=] __device__(Index i) {
        const ImageValue out = values(i);
        pool_value(task, out.pixel, out.channel);
    });
}

void CudaBackend::compute(const PoolBackward& task) {
    const ValuesOf values(task.input_gradient);
    const Divider<std::uint64_t> row_stride(task.window.rows.stride);
    const Divider<std::uint64_t> line_stride(task.window.lines.stride);
    const Divider<std::uint64_t> column_stride(task.window.columns.stride);
    for_each(device_, "the pooling's gradient kernel", task.input_gradient.size(),
             [=] __device__(Index i) {
                 const ImageValue in = values(i);
                 unpool_value(task, in.pixel, in.channel,
                              {windows_over(in.pixel.row, task.window.rows, row_stride),
                               windows_over(in.pixel.line, task.window.lines, line_stride),
                               windows_over(in.pixel.column, task.window.columns, column_stride)});
             });
}

void CudaBackend::compute(const Resample& task) {
    const ValuesOf values(task.to);
    for_each(device_, "the resampling kernel", task.to.size(), [=] __device__(Index i) {
        const ImageValue out = values(i);
        float sum = 0;
        for_each_source(task, out.pixel, [&](Index offset, float weight) {
            sum = fmaf(weight, task.from.values()[offset + out.channel], sum);
        });
        task.to.values().set(i, sum);
    });
}

void CudaBackend::compute(const ChannelMap& task) {
    // A thread has four channels of a pixel.
    const Index channels = task.x.channels();
    const Divider<std::uint64_t> quads(divide_up(channels, 4));
    const Digits digits(task.x.row_pixels(), task.x.samples, 1);
    const Index pixels = task.x.box.rows.size() * task.x.samples * task.x.row_pixels();
    for_each(device_, "the normalising kernel", pixels * divide_up(channels, 4),
             [=] __device__(Index number) {
                 auto pixel = static_cast<std::uint64_t>(number);
                 const auto channel = static_cast<unsigned>(4 * quads.take(pixel));
                 const int count = quad_count(channel, static_cast<unsigned>(channels));
                 const auto place = static_cast<Index>(pixel);
                 const Index sample = task.for_each_sample ? digits(place)[1] : 0;
                 map_channels(task, place * channels + channel, sample * channels + channel, count);
             });
    if (!is_fused(task.activation))
        compute(ApplyActivation{task.activation, task.out, task.out, task.x.size()});
}

void CudaBackend::compute(const Map& task) {
    std::visit(
        [&]<class Formula>(const Formula& formula) {
            for_each(device_, "a formula's kernel", task.rows * task.columns,
                     ByRowAndColumn<Formula>{formula, task.columns});
        },
        task.formula);
}

}  // namespace ganglion::gpu
