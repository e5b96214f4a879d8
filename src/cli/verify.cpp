#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"

namespace ganglion::cli {

Outcome run_verify(const Context& context, const Arguments& arguments) {
    return describe(verify(context, job_of(context, arguments), arguments.steps), context.ranks());
}

Outcome describe(const Verification& result, int ranks) {
    Outcome outcome = describe(result.comparison, false);
    outcome.status = result.identical ? done : different;
    outcome.json["identical"] = result.identical;
    outcome.json["compared"] = result.tensors;
    outcome.json["steps"] = result.steps;
    outcome.json["ranks"] = ranks;
    if (!result.tolerance.empty()) outcome.json["tolerance"] = result.tolerance;
    if (!result.identical) return outcome;
    if (!result.tolerance.empty()) {
        outcome.text = fmt::format("within the tolerance of math = \"fast\" in all {} of {}: {}",
                                   counted(result.tensors, "tensor"), counted(result.steps, "step"),
                                   result.tolerance);
        return outcome;
    }
    outcome.json["digest"] = format_digest(result.digest);
    outcome.text =
        fmt::format("identical: {} gave the serial bits in all {} of {}", counted(ranks, "rank"),
                    counted(result.tensors, "tensor"), counted(result.steps, "step"));
    return outcome;
}

}  // namespace ganglion::cli
