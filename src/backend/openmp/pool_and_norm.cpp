#include "backend/channels.hpp"
#include "backend/openmp/lines.hpp"
#include "backend/openmp/openmp_backend.hpp"

namespace ganglion {

void OpenmpBackend::compute(const PoolForward& task) {
    for_each_line(team_, task.output, task.output.size() * task.window.area() * stream_cost,
                  [&](Pixel start) { kernels_.pool_line(task, start); });
}

void OpenmpBackend::compute(const PoolBackward& task, Followers& followers) {
    const Image& out = task.input_gradient;
    for_each_line(team_, out, out.size() * (2 * stream_cost + followers.cost()), [&](Pixel start) {
        kernels_.unpool_line(task, start);
        followers.take({out.offset(start), out.line_stride()});
    });
}

void OpenmpBackend::compute(const Resample& task) {
    const Index taps = task.rows.width * task.lines.width * task.columns.width;
    for_each_line(team_, task.to, task.to.size() * (taps + 1) * stream_cost,
                  [&](Pixel start) { kernels_.resample_line(task, start); });
}

void OpenmpBackend::compute(const ChannelSums& task) {
    const ChannelSummer summer(task, kernels_, leaf_sums_);
    team_.run(summer.leaves(), task.out.rows.size() * task.x.row_stride() * 2 * stream_cost,
              [&](Index leaf, Scratch& /*scratch*/) { summer.sum_leaf(leaf); });
    summer.join();
}

}  // namespace ganglion
