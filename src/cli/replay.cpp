#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"

namespace ganglion::cli {

Outcome run_replay(const Context& context, const Arguments& arguments) {
    return describe(replay(context, arguments.file,
                           {arguments.first_step, arguments.last_step, arguments.overrides}));
}

Outcome run_bisect(const Context& context, const Arguments& arguments) {
    return describe(bisect(context, arguments.file, arguments.other, arguments.overrides));
}

Outcome describe(const Replay& result) {
    Outcome outcome{"",
                    {{"identical", result.identical()},
                     {"from", result.from},
                     {"to", result.to},
                     {"first_step", or_null(result.first_step)},
                     {"data_differs", result.data_differs},
                     {"cause", result.identical() ? Json() : Json(result.cause)},
                     {"first", result.first ? json_of(*result.first) : Json()},
                     {"states", result.states},
                     {"confirmed_state", or_null(result.confirmed_state)},
                     {"state_digest",
                      result.confirmed_state ? Json(format_digest(result.state_digest)) : Json()},
                     {"machine", result.machine}},
                    result.identical() ? done : different};
    if (result.first_step) {
        outcome.text =
            fmt::format("different: first at step {}, where {}\nThe data {}.", *result.first_step,
                        result.cause, result.data_differs ? "differs" : "is the run's");
        return outcome;
    }
    outcome.text =
        fmt::format("confirmed: steps {} to {}, in every loss and in {} of the whole state",
                    result.from + 1, result.to, counted(result.states, "digest"));
    if (result.confirmed_state != result.to) {
        outcome.text += fmt::format(
            "\nThe run has no digest of step {}, so the last update is not confirmed.", result.to);
    }
    return outcome;
}

Outcome describe(const Bisection& result) {
    return {result.first_step ? fmt::format("different: first at step {}, because {}",
                                            *result.first_step, result.cause)
                              : "identical: " + result.cause,
            {{"identical", result.identical()},
             {"first_step", or_null(result.first_step)},
             {"cause", result.cause},
             {"first", result.first ? json_of(*result.first) : Json()},
             {"shared_steps", result.shared_steps},
             {"replays", result.replays}},
            result.identical() ? done : different};
}

}  // namespace ganglion::cli
