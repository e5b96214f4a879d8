#include <ganglion/analysis.hpp>
#include <ganglion/float_mode.hpp>

#include "backend/openmp/limits.hpp"
#include "base/clock.hpp"
#include "comm/stall_limit.hpp"
#include "machine/machine.hpp"
#include "partition/ghost_windows.hpp"
#include "program/costs.hpp"
#include "runtime/ownership.hpp"
#include "train/job_setup.hpp"
#include "train/stopping.hpp"

namespace ganglion {
namespace {

/// Each step's seconds. As in a fit, the ranks agree after each step on whether to go on.
std::vector<double> time_steps(Trainer& trainer, const Dataset& data, double seconds,
                               std::size_t least) {
    std::vector<double> times;
    const double start = now();
    for (double last = start;;) {
        trainer.start_step(data);
        const bool enough =
            trainer.state().engine.ranks().max(now() - start >= seconds ? 1 : 0) > 0;
        times.push_back(-last);
        times.back() += last = now();
        if (enough && times.size() >= least) break;
    }
    trainer.settle();
    return times;
}

/// Leaves out the parameters' gradients and the constants.
Index activation_bytes(const Program& program) {
    Index floats = 0;
    for (const BufferPlan& buffer : program.buffers)
        floats += buffer.sharing == Sharing::none || buffer.sharing == Sharing::gradient
                      ? 0
                      : buffer.floats;
    return floats * Index{sizeof(float)};
}

LayerTimes layer_times(const Engine& engine, std::size_t position, Index steps) {
    const GraphNode& layer = engine.graph().layers[position];
    LayerTimes times{layer.name, std::string(layer.type_name())};
    const auto each = static_cast<double>(steps);
    for (const LayerCost& cost : engine.ranks().all_gather(engine.costs()[position])) {
        times.forward_seconds = std::max(times.forward_seconds, cost.forward_seconds / each);
        times.backward_seconds = std::max(times.backward_seconds, cost.backward_seconds / each);
        times.comm_seconds = std::max(times.comm_seconds, cost.message_seconds / each);
        times.bytes_sent += cost.bytes_sent;
    }
    times.bytes_sent /= steps;
    return times;
}

/// Times each instruction in further steps, which wait after every one.
void add_profile(Benchmark& result, Trainer& trainer, const Dataset& data, double seconds) {
    Engine& engine = trainer.state().engine;
    engine.start_profile();
    const auto steps = static_cast<double>(time_steps(trainer, data, seconds, 3).size());
    const std::vector<double> times = engine.finish_profile();
    const Program& program = *engine.program();
    for (std::size_t place = 0; engine.ranks().rank() == 0 && place < times.size(); ++place) {
        const Work work = work_of(program, program.instructions[place]);
        const auto [part, name, details] = words_for(program, program.instructions[place]);
        result.instructions.push_back({part, name, details.substr(details.empty() ? 0 : 1),
                                       times[place] / steps, work.multiply_adds,
                                       work.bytes_only_read, work.bytes_written});
    }
    const RunOptions& run = engine.options();
    if (run.backend == BackendKind::openmp)
        result.limits = measure_limits(run.simd, static_cast<int>(run.threads),
                                       [&] { engine.ranks().barrier(); });
}

}  // namespace

Benchmark bench(const Context& context, const Job& job, double seconds, bool profile) {
    const StandardFloatMode mode;
    const StallLimit limit(context.communicator(), job.run);
    const Data data = prepare_job(context, job);
    JobSetup setup(context, job, data.train);
    setup.load_first_weights();
    Trainer& trainer = setup.trainer;
    Engine& engine = setup.network.engine();
    trainer.state().plan_length(job.fit, data.train.size());
    say_ownership(engine);

    // Whole batches only, so that every step is the same work.
    const Index batch = std::min(job.train.batch, data.train.size());
    std::vector<Index> samples(data.train.size() / batch * batch);
    std::iota(samples.begin(), samples.end(), 0);
    const Dataset whole = data.train.subset(samples);

    const auto digested = trainer.state().digest_samples(whole);
    trainer.state().record.job.fit.output.digest_every = job.fit.output.digest_every;

    time_steps(trainer, whole, seconds / 10, 1);
    engine.restart_costs(false);
    const Traffic before = engine.ranks().traffic();
    std::vector<double> times = time_steps(trainer, whole, seconds, 3);
    const Traffic after = engine.ranks().traffic();

    Benchmark result{std::ssize(times), batch, engine.options().threads, engine.backend().target()};
    const double total = std::accumulate(times.begin(), times.end(), 0.0);
    for (const double share : engine.ranks().all_gather((after.seconds - before.seconds) / total))
        result.comm_fraction += share / engine.ranks().size();
    std::sort(times.begin(), times.end());
    result.step_seconds = times[times.size() / 2];
    result.mean_step_seconds = total / static_cast<double>(times.size());
    result.bytes_sent_per_step =
        engine.ranks().sum(after.bytes_sent - before.bytes_sent) / result.steps;
    result.activation_bytes = engine.ranks().max(activation_bytes(*engine.program()));
    result.peak_rank_bytes = engine.ranks().max(peak_memory());
    Index counted_steps = result.steps;
    if (engine.backend().asynchronous()) {
        // Waiting for each layer slows a GPU's step, and so the layers are timed apart from it.
        engine.restart_costs(true);
        counted_steps = std::ssize(time_steps(trainer, whole, seconds / 5, 3));
    }
    for (std::size_t position = 0; position < engine.graph().layers.size(); ++position) {
        result.layers.push_back(layer_times(engine, position, counted_steps));
        result.weights += weight_count(engine.graph().layers[position]);
    }
    if (profile) add_profile(result, trainer, whole, seconds);
    return result;
}

}  // namespace ganglion
