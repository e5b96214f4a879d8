#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "train/progress.hpp"

namespace ganglion::cli {

Outcome run_train(const Context& context, const Arguments& arguments) {
    Job job = job_of(context, arguments);
    Path& folder = job.fit.output.dir;
    if (!arguments.out.empty()) folder = arguments.out;
    if (folder.empty()) folder = "runs" / Path(arguments.file).stem();
    job.fit.resume = arguments.resume;
    job.fit.from = arguments.from;
    job.fit.stop_at = arguments.stop_at;
    const FitResult result = run_job(context, job);

    Outcome outcome{counted(result.steps, "step"),
                    {{"finished", result.finished},
                     {"steps", result.steps},
                     {"loss", or_null(result.loss)},
                     {"digest", format_digest(result.digest)},
                     {"checkpoint", result.checkpoint.string()}},
                    result.finished ? done : resume_me};
    if (result.loss) outcome.text += fmt::format(", last loss {:#.4g}", *result.loss);
    if (result.test) {
        outcome.text += ", " + format_score(*result.test);
        outcome.json["test_loss"] = result.test->loss;
        outcome.json["test_accuracy"] = or_null(result.test->accuracy);
    }
    outcome.text += fmt::format("\ncheckpoint {}\ndigest {}", result.checkpoint.string(),
                                format_digest(result.digest));
    return outcome;
}

}  // namespace ganglion::cli
