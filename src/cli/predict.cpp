#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "cli/scores.hpp"
#include "train/progress.hpp"

namespace ganglion::cli {

Outcome run_predict(const Context& context, const Arguments& arguments) {
    context.communicator().agree([&] {
        for (const std::string& input : {arguments.file, arguments.other, arguments.targets}) {
            std::error_code missing;
            if (std::filesystem::equivalent(input, arguments.out, missing))
                throw InputError("--out would overwrite " + input);
        }
    });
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
