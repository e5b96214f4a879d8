#include "predict/generate.hpp"

#include <iostream>

#include <fmt/format.h>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "comm/stall_limit.hpp"
#include "predict/prompt_file.hpp"

namespace ganglion::cli {
namespace {

/// A tab would be escaped when it is printed.
std::string without_tabs(std::string text) {
    std::replace(text.begin(), text.end(), '\t', ' ');
    return text;
}

/// Collective. The next line of rank 0's stdin that is not empty; empty at its end.
std::string next_message(const Context& context) {
    // A person may think for longer than any rank should wait for another.
    const StallLimit unlimited(context.communicator(), {.stall_timeout = 0});
    std::string line;
    while (context.rank() == 0 && line.empty() && std::getline(std::cin, line)) {
        if (line.ends_with('\r')) line.pop_back();
    }
    context.communicator().broadcast(line, 0);
    return line;
}

/// Each reply is printed at once, unless the result is JSON.
Outcome converse(const Context& context, Generator& generator, const Arguments& arguments) {
    GenerateOptions options = arguments.generate;
    options.samples = 1;
    context.say("Type a message, and Ctrl-D to end");
    Outcome outcome{"", {{"results", Json::array()}}};
    Json messages = Json::array();
    for (std::string line; !(line = next_message(context)).empty();) {
        messages.push_back({{"role", "user"}, {"content", line}});
        const std::string text = messages.dump(-1, ' ', false, Json::error_handler_t::replace);
        const Generated reply =
            generator.run({{.messages = text, .place = "the conversation"}}, options).front();
        messages.push_back({{"role", "assistant"}, {"content", reply.text.value_or("")}});
        outcome.json["results"].push_back(describe(reply, options).json);
        if (context.rank() == 0 && !arguments.json)
            std::cout << printable(without_tabs(reply.text.value_or(""))) << std::endl;
    }
    return outcome;
}

}  // namespace

Outcome run_generate(const Context& context, const Arguments& arguments) {
    const Communicator& ranks = context.communicator();
    const StallLimit limit(ranks, arguments.generate.run);
    GenerateOptions options = arguments.generate;
    const bool has_file = !arguments.prompts.empty();
    const bool is_conversation =
        options.chat && !has_file && options.prompt.empty() && options.tokens.empty();
    std::vector<Prompt> prompts;
    if (has_file) ranks.agree([&] { prompts = read_prompts(arguments.prompts); });
    Generator generator(context, arguments.file, options);
    if (is_conversation) return converse(context, generator, arguments);
    if (!has_file) prompts = {prompt_in(ranks, options)};
    options.logprobs |= has_file && arguments.json;

    const std::vector<Generated> results =
        generator.run(prompts, options, has_file || arguments.json);
    std::vector<std::string> texts;
    Json list = Json::array();
    for (std::size_t i = 0; i < results.size(); ++i) {
        const Outcome one = describe(results[i], options);
        const auto samples = static_cast<std::size_t>(options.samples);
        texts.push_back((options.chat ? "" : prompts[i / samples].text) + one.text);
        if (options.logprobs)
            texts.back() +=
                fmt::format("\nlog probabilities: {}", fmt::join(results[i].logprobs, " "));
        if (results.size() == 1 && !has_file) return {without_tabs(texts[0]), one.json};
        texts.back().insert(
            0, fmt::format("== prompt {}, sample {}\n", i / samples + 1, i % samples + 1));
        list.push_back(one.json);
    }
    return {without_tabs(join(texts, "\n")), {{"results", list}}};
}

}  // namespace ganglion::cli
