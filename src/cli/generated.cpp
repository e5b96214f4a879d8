#include <fmt/format.h>

#include "cli/commands.hpp"

namespace ganglion::cli {

Outcome describe(const Generated& result, const GenerateOptions& options) {
    Outcome outcome{result.text.value_or(fmt::format("{}", fmt::join(result.tokens, ","))),
                    {{"tokens", result.tokens},
                     {"text", or_null(result.text)},
                     {"ended", result.ended},
                     {"prompt_tokens", result.prompt_tokens}}};
    if (options.logprobs) outcome.json["logprobs"] = result.logprobs;
    if (options.keep_logits) outcome.json["logits"] = result.logits;
    return outcome;
}

}  // namespace ganglion::cli
