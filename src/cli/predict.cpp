#include <fmt/format.h>

#include "base/text.hpp"
#include "cli/scores.hpp"
#include "output/progress.hpp"

namespace ganglion::cli {

Outcome run_predict(const Context& context, const Arguments& arguments) {
    const Dataset data = load_for_prediction(context, arguments.file,
                                             {arguments.other, arguments.targets}, arguments.table);
    PredictOptions options = arguments.predict;
    options.out = arguments.out;
    const std::optional<Score> score = predict(context, arguments.file, data, options);
    Outcome outcome{fmt::format("wrote {} to {}", counted(data.size(), "sample"), arguments.out),
                    {{"samples", data.size()}, {"out", arguments.out}}};
    if (score) {
        outcome.text += "\n" + format_score(*score);
        if (score->samples < data.size())
            outcome.text += ", on the " + counted(score->samples, "sample") + " with targets";
        outcome.text += class_table(*score, data.names().classes);
        outcome.json["scored_samples"] = score->samples;
        add_scores(outcome.json, "", *score);
    }
    return outcome;
}

}  // namespace ganglion::cli
