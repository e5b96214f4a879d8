#include <map>

#include <fmt/format.h>

#include "tests/support/gpu_guises.hpp"
#include "tests/support/kernel_trials.hpp"
#include "tools/gpu/checks.hpp"
#include "tools/standalone/run.hpp"

namespace ganglion::gpu_check {
namespace {

const gpu::TensorCores& tensor_cores_of(Backend& backend) {
    return dynamic_cast<gpu::CudaBackend&>(backend).tensor_cores();
}

struct ProfileRow {
    double seconds = 0;
    double multiply_adds = 0;
    Index calls = 0;
};

/// The sums of 32 terms, for each pair of 64 lines. One value in 50 is special, if any is.
std::vector<float> extreme_sums(Backend& backend, int exponent, float special) {
    constexpr Index lines = 64;
    constexpr Index terms = 32;
    testing::Draws draws(1);
    std::vector<float> values = draws.reals(lines * terms);
    for (float& value : values)
        value = special != 0 && draws.between(0, 50) == 0 ? special * value
                                                          : std::ldexp(value, exponent);
    const Buffer factors = testing::uploaded(backend, values);
    const Buffer sums = backend.allocate(lines * lines);
    const ProductFactor factor{factors.get(), {{lines, terms}}, {{terms, 1}}};
    const ProductResult out{sums.get(), {{lines, lines}}};
    backend.run(RoundedProduct{factor, factor, terms, out});
    std::vector<float> results;
    testing::append(results, backend, sums, lines * lines);
    return results;
}

}  // namespace

void profile_step(const Job& job, Index steps) {
    const Context context(one_rank_transport());
    standalone::Run run(context, job, {.backend = BackendKind::cuda});
    run.take_steps(1);  // which chooses the kernels
    Backend& backend = run.engine.backend();
    std::map<std::string, ProfileRow> rows;
    double total = 0;
    double last = 0;
    run.engine.call_after_tasks([&](const Task& task) {
        backend.wait();
        const double seconds = last > 0 ? now() - last : 0;
        const auto* product = std::get_if<RoundedProduct>(&task);
        ProfileRow& row =
            rows[to_text(task) + " | " +
                 (product != nullptr ? tensor_cores_of(backend).latest_kernel() : "")];
        row.seconds += seconds;
        total += seconds;
        ++row.calls;
        if (product != nullptr)
            row.multiply_adds += static_cast<double>(product->batches() * product->rows() *
                                                     product->columns() * product->terms);
        last = now();
    });
    for (Index step = 0; step < steps; ++step, last = 0) run.take_steps(1);

    std::vector<std::pair<std::string, ProfileRow>> sorted(rows.begin(), rows.end());
    std::sort(sorted.begin(), sorted.end(),
              [](const auto& a, const auto& b) { return a.second.seconds > b.second.seconds; });
    fmt::print("| Task | Kernel | Calls | ms | Share | TFLOP/s |\n|---|---|---|---|---|---|\n");
    for (const auto& [name, row] : sorted) {
        fmt::print("| {} | {} | {:.3f} | {:.1f}% | {} |\n", name, row.calls / steps,
                   1e3 * row.seconds / static_cast<double>(steps), 100 * row.seconds / total,
                   row.multiply_adds > 0
                       ? fmt::format("{:.0f}", 2e-12 * row.multiply_adds / row.seconds)
                       : "");
    }
}

void report_extremes() {
    const auto reference = make_backend({.backend = BackendKind::reference});
    // Fast math uses the tensor cores even if they fail their trial.
    const auto gpu = make_backend({.backend = BackendKind::cuda, .math = Math::fast});
    const auto report = [&](const char* kind, int exponent, float special = 0) {
        const std::vector<float> expected = extreme_sums(*reference, exponent, special);
        const std::vector<float> found = extreme_sums(*gpu, exponent, special);
        Index differences = 0;
        for (std::size_t i = 0; i < expected.size(); ++i) {
            const bool are_nan = std::isnan(found[i]) && std::isnan(expected[i]);
            differences +=
                are_nan || std::bit_cast<int>(found[i]) == std::bit_cast<int>(expected[i]) ? 0 : 1;
        }
        fmt::print("{}: {} of {} sums differ, on {}\n", kind, differences, expected.size(),
                   tensor_cores_of(*gpu).latest_kernel());
    };
    report("ordinary values", 0);
    report("sums near the smallest normal number", -63);
    report("subnormal sums", -70);
    report("subnormal factors beside large ones", -128, 0x1p50F);
    report("sums that overflow", 64);
    report("infinities", 0, INFINITY);
    report("NaN", 0, NAN);
}

}  // namespace ganglion::gpu_check
