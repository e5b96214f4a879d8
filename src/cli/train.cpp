#include <fmt/format.h>

#include "base/digest.hpp"
#include "base/text.hpp"
#include "cli/scores.hpp"
#include "job/names.hpp"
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
    return describe(run_job(context, job), job.train.monitor);
}

Outcome describe(const FitResult& result, Monitor monitor) {
    using namespace std::string_literals;
    Outcome outcome{counted(result.steps, "step"),
                    {{"finished", result.finished},
                     {"steps", result.steps},
                     {"loss", or_null(result.loss)},
                     {"digest", format_digest(result.digest)},
                     {"checkpoint", result.checkpoint.string()}},
                    result.finished ? done : resume_me};
    if (result.loss) outcome.text += fmt::format(", last loss {:#.6g}", *result.loss);
    for (const auto& [data, score] :
         {std::pair{"validation"s, result.validation}, std::pair{"test"s, result.test}}) {
        if (!score) continue;
        outcome.text += "\n" + format_score(*score, data);
        add_scores(outcome.json, data + "_", *score);
    }
    if (const std::optional<BestStep>& best = result.best) {
        outcome.text += fmt::format("\nbest step {}, with validation {} {:#.6g}", best->step,
                                    name_of(monitor), best->score);
        if (!best->checkpoint.empty()) outcome.text += ": " + best->checkpoint.string();
        outcome.json["best_step"] = best->step;
        outcome.json["best_score"] = best->score;
        outcome.json["best_checkpoint"] = best->checkpoint.string();
    }
    if (!result.checkpoint.empty()) outcome.text += "\ncheckpoint " + result.checkpoint.string();
    outcome.text += "\ndigest " + format_digest(result.digest);
    return outcome;
}

}  // namespace ganglion::cli
