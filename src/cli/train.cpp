#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "cli/commands.hpp"
#include "train/progress.hpp"

namespace ganglion::cli {

Outcome run_train(const Context& context, const Arguments& arguments) {
    using namespace std::string_literals;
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
    for (const auto& [data, score] :
         {std::pair{"validation"s, result.validation}, std::pair{"test"s, result.test}}) {
        if (!score) continue;
        outcome.text += ", " + format_score(*score, data);
        outcome.json[data + "_loss"] = score->loss;
        outcome.json[data + "_accuracy"] = or_null(score->accuracy);
        if (score->perplexity) outcome.json[data + "_perplexity"] = *score->perplexity;
    }
    outcome.text += fmt::format("\ncheckpoint {}\ndigest {}", result.checkpoint.string(),
                                format_digest(result.digest));
    return outcome;
}

}  // namespace ganglion::cli
