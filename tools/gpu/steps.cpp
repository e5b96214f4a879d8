#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "tools/gpu/checks.hpp"
#include "tools/standalone/run.hpp"

namespace ganglion::gpu_check {

void compare_steps(const Job& job, Index steps) {
    const Context context(one_rank_transport());
    standalone::Run reference(context, job, {.backend = BackendKind::reference});
    standalone::Run gpu(context, job, {.backend = BackendKind::cuda});
    for (Index step = 1; step <= steps; ++step) {
        const float expected = reference.step();
        if (const float found = gpu.step(); found != expected)
            throw RunError(
                fmt::format("step {}: the loss is {}, and should be {}", step, found, expected));
    }
    Index count = 0;
    for (const Parameter& parameter : gpu.engine.parameters()) {
        if (parameter.digest() != reference.engine.parameters()[parameter.index].digest()) {
            throw RunError(
                fmt::format("the {} of layer {} differs", parameter.name(), parameter.layer->name));
        }
        ++count;
    }
    fmt::print("the same bits in {} losses and {} parameters\n", steps, count);
}

void time_steps(const Job& job, double seconds) {
    const Context context(one_rank_transport());
    standalone::Run gpu(context, job, {.backend = BackendKind::cuda, .math = job.run.math});
    fmt::print("{}\n", median_seconds(seconds, [&] { gpu.step(); }));
}

}  // namespace ganglion::gpu_check
