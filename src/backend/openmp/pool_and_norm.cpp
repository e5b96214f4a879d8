#include "backend/channels.hpp"
#include "backend/openmp/lines.hpp"
#include "backend/openmp/openmp_backend.hpp"

namespace ganglion {

void OpenmpBackend::compute(const PoolForward& task) {
    for_each_line(team_, task.output, task.output.size() * task.window.area() * stream_cost,
                  [&](Pixel start) { kernels_.pool_line(task, start); });
}

void OpenmpBackend::compute(const PoolBackward& task) {
    for_each_line(team_, task.input_gradient, task.input_gradient.size() * 2 * stream_cost,
                  [&](Pixel start) { kernels_.unpool_line(task, start); });
}

void OpenmpBackend::compute(const Resample& task) {
    const Index taps = task.rows.width * task.lines.width * task.columns.width;
    for_each_line(team_, task.to, task.to.size() * (taps + 1) * stream_cost,
                  [&](Pixel start) { kernels_.resample_line(task, start); });
}

void OpenmpBackend::compute(const ChannelSums& task) {
    const Index width = 2 * task.x.channels();
    const Index rows = task.out.rows.size();
    const Index leaves = task.out.count / width;
    const Index room = round_up(width, 16);  // so that two threads share no cache line
    float* chains = shared_.floats(leaves * rows * room);
    team_.run(leaves * rows, rows * task.x.row_stride() * 2 * stream_cost,
              [&](Index chain, Scratch&) {
                  const Range samples = task.out.leaf(chain / rows, task.x.samples);
                  std::fill_n(chains + chain * room, room, 0.0F);
                  kernels_.add_channel_sums(
                      task, pixels_of(task.x, task.out.rows.begin + chain % rows, samples),
                      chains + chain * room);
              });
    for (Index leaf = 0; leaf < leaves; ++leaf, chains += rows * room) {
        join_arrays(kernels_, chains, rows, room);
        for (Index i = 0; i < width; ++i) task.out.sums[leaf * width + i] = chains[i] + 0.0F;
    }
}

void OpenmpBackend::compute(const ChannelMap& task) {
    const Index channels = task.x.channels();
    // So few pixels are mapped at a time that they are still in the L1 cache for the activation.
    const Index run = divide_up(2048, channels);
    team_.split(task.x.size() / channels, channels * 2 * stream_cost, [&](Range pixels) {
        for (Index first = pixels.begin; first < pixels.end; first += run) {
            const Range part{first, std::min(first + run, pixels.end)};
            kernels_.map_channels(task, part);
            float* const out = task.out.data + first * channels;
            if (task.activation != Activation::identity)
                kernels_.activate(task.activation, out, out, part.size() * channels);
        }
    });
}

}  // namespace ganglion
