#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cli/commands.hpp"

namespace ganglion::cli {

Outcome run_generate(const Context& context, const Arguments& arguments) {
    const GenerateOptions& options = arguments.generate;
    const Generated result = generate(context, arguments.file, options);
    Outcome outcome{
        result.text ? options.prompt + *result.text
                    : fmt::format("{}", fmt::join(result.tokens, ",")),
        {{"tokens", result.tokens}, {"text", or_null(result.text)}, {"ended", result.ended}}};
    std::replace(outcome.text.begin(), outcome.text.end(), '\t', ' ');  // or it would be escaped
    if (options.keep_logits) outcome.json["logits"] = result.logits;
    return outcome;
}

}  // namespace ganglion::cli
