// Times a job's digests and spot checks on the CPU, and prints a row of a Markdown table. Their
// share of a run is far below the noise of a whole run's time, so each is timed alone, in turn with
// steps.
//
//   check_costs SECONDS JOB [KEY=VALUE...]

#include <fmt/format.h>

#include "base/clock.hpp"
#include "tools/standalone/run.hpp"

using namespace ganglion;

namespace {

double seconds_of(const std::function<void()>& work) {
    const double start = now();
    work();
    return now() - start;
}

double median_of(std::vector<double> times) {
    std::sort(times.begin(), times.end());
    return times[times.size() / 2];
}

void time_checks(const Job& job, double seconds) {
    const Context context(one_rank_transport());
    standalone::Run run(context, job, job.run);
    TrainerState& state = run.state();
    state.record.job.fit.output.digest_every = 0;
    run.take_steps(2);
    std::vector<double> steps;
    std::vector<double> rounds;
    std::vector<double> states;
    std::vector<double> batches;
    for (const double end = now() + seconds; now() < end || steps.size() < 5;) {
        state.spot_rounds.hasten();
        run.take_steps(1);
        rounds.push_back(run.engine.spot_checker().seconds());
        steps.push_back(seconds_of([&] { run.take_steps(1); }));
        states.push_back(seconds_of([&] { state.record_state(); }));
        const std::span<const Index> batch = state.batches.of(state.steps() + 1, run.data().size());
        batches.push_back(seconds_of([&] { state.record_batch(run.data(), batch); }));
    }
    const double step = median_of(steps);
    const Index apart = run.engine.spot_checker().steps_for_a_round(*run.engine.program(),
                                                                    run.engine.options().threads);
    const double digests =
        median_of(states) / static_cast<double>(job.fit.output.digest_every) + median_of(batches);
    fmt::print("| `{}`, {} | {:.3g} ms | {:.2f}% | {} | {:.2f}% |\n", job.file.stem().string(),
               job.train.batch, 1e3 * step, 100 * digests / step, apart,
               100 * median_of(rounds) / static_cast<double>(apart) / step);
}

}  // namespace

int main(int argc, char** argv) {
    try {
        if (argc < 3) throw std::invalid_argument("usage: check_costs SECONDS JOB [KEY=VALUE...]");
        time_checks(read_job(argv[2], {argv + 3, argv + argc}), std::stod(argv[1]));
        return 0;
    } catch (const std::exception& error) {
        fmt::print(stderr, "error: {}\n", error.what());
        return 1;
    }
}
