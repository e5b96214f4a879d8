#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "tools/gpu/checks.hpp"
#include "tools/standalone/run.hpp"

namespace ganglion::gpu_check {
namespace {

/// A step says only that its capture has failed, or that it cannot use the tensor cores.
void fail_on_note(const std::string& line) { throw RunError(line); }

}  // namespace

void compare_steps(const Job& job, Index steps) {
    Context context(one_rank_transport());
    context.printer = fail_on_note;
    standalone::Run reference(context, job, {.backend = BackendKind::reference});
    standalone::Run gpu(context, job, {.backend = BackendKind::cuda, .math = job.run.math});
    const bool is_fast = job.run.math == Math::fast;
    const std::vector<float>& found = gpu.take_steps(steps);
    const std::vector<float>& expected = reference.take_steps(steps);
    for (Index i = 0; i < steps; ++i) {
        if (std::abs(found[i] - expected[i]) <= (is_fast ? 0.01F * expected[i] : 0)) continue;
        throw RunError(
            fmt::format("step {}: the loss is {}, and should be {}", i + 1, found[i], expected[i]));
    }
    if (is_fast) return fmt::print("{} losses are within 1%\n", steps);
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
    Context context(one_rank_transport());
    context.printer = fail_on_note;
    standalone::Run gpu(context, job, {.backend = BackendKind::cuda, .math = job.run.math});
    gpu.take_steps(3);  // one of plain launches, and two captures
    // A run of steps starts with an idle GPU, and so it has to be long.
    Index count = 1;
    for (double took = 0; took < seconds / 8; count *= 2) {
        const Stopwatch timed(took = 0);
        gpu.take_steps(count);
    }
    const double median = median_seconds(seconds, [&] { gpu.take_steps(count); });
    fmt::print("{}\n", median / static_cast<double>(count));
}

}  // namespace ganglion::gpu_check
