#include "spot_check/spot_checker.hpp"

#include <fmt/format.h>

#include "base/clock.hpp"
#include "program/costs.hpp"
#include "spot_check/spots.hpp"

namespace ganglion {
namespace {

/// The first spot that differs. Tensor cores promise nothing about an overflow or a NaN, and the
/// loss shows those anyway.
std::optional<std::size_t> first_mismatch(const std::vector<Spot>& spots,
                                          const std::vector<float>& found) {
    for (std::size_t i = 0; i < spots.size(); ++i) {
        if (std::isfinite(spots[i].expected) && bits_of(spots[i].expected) != bits_of(found[i]))
            return i;
    }
    return {};
}

}  // namespace

void SpotChecker::begin_round(std::uint64_t key) {
    key_ = key;
    values_read_ = products_ = 0;
    seconds_ = 0;
    fault_.reset();
}

void SpotChecker::run(const Task& task, const GraphNode* layer) {
    std::vector<Spot> spots;
    const std::function<void()> compute = [&, key = ++key_] {
        spots = spots_of(task, backend_.kind, key, operands_);
    };
    const double began = now();
    operands_.run(compute);
    seconds_ += now() - began;
    backend_.run(task);
    if (spots.empty()) return;
    const Stopwatch timed(seconds_);
    values_read_ += operands_.values_read();
    ++products_;
    std::vector<float> found(spots.size());
    results_.run([&] {
        for (std::size_t i = 0; i < spots.size(); ++i)
            found[i] = results_(spots[i].array, spots[i].offset);
    });
    if (fault_ || !first_mismatch(spots, found)) return;
    operands_.run_again(compute);  // in case the check itself has gone wrong
    if (const auto wrong = first_mismatch(spots, found)) {
        fault_ = fmt::format("in layer {}, {} gave {:.9g} where the arithmetic gives {:.9g}",
                             layer != nullptr ? layer->name : "none", to_text(task), found[*wrong],
                             spots[*wrong].expected);
    }
}

Index SpotChecker::steps_for_a_round(const Program& program, Index threads) const {
    // The rates are those of a fast machine, and the costs of a check those of a slow one.
    const bool on_gpu = backend_.asynchronous();
    const bool is_narrow = program.step.graph.model.precision == Precision::bfloat16;
    const auto cores = static_cast<double>(threads);
    const double multiply_adds =
        on_gpu ? (is_narrow ? 400e12 : 30e12) : cores * (is_narrow ? 10e9 : 50e9);
    const double bytes = on_gpu ? 3e12 : cores * 30e9;
    double step = 0;
    for (const Instruction& instruction : program.instructions) {
        const Work work = work_of(program, instruction);
        step +=
            std::max(work.multiply_adds / multiply_adds, work.bytes / bytes) + (on_gpu ? 1e-6 : 0);
    }
    const double round = static_cast<double>(values_read_) * (on_gpu || is_narrow ? 30e-9 : 6e-9) +
                         static_cast<double>(products_) * (on_gpu ? 300e-6 : 2e-6);
    // A CPU's shortest steps pay a little more, so that a fault does not last long.
    return static_cast<Index>(
        std::clamp(std::ceil(round / (0.005 * step + 1e-12)), 1.0, on_gpu ? 1e5 : 100.0));
}

}  // namespace ganglion
