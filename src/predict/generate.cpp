#include "predict/generate.hpp"

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "comm/stall_limit.hpp"
#include "data/checks.hpp"
#include "job/validate.hpp"
#include "predict/continuations.hpp"
#include "predict/logprobs.hpp"

namespace ganglion {
namespace {

/// The most tokens that a prompt and its continuation may have together.
constexpr Index length_limit = Index{1} << 20;
/// The most results of one call.
constexpr Index sequence_limit = Index{1} << 24;

/// Where the first of the stops starts in a text, or npos.
std::size_t first_stop(const std::string& text, const std::vector<std::string>& stops) {
    std::size_t first = std::string::npos;
    for (const std::string& stop : stops) first = std::min(first, text.find(stop));
    return first;
}

}  // namespace

Generator::Generator(Engine& engine, RunRecord record, TokenizerCall call)
    : context_(engine.context()),
      model_{{}, std::move(record)},
      name_("the network"),
      graph_(engine.graph()),
      tokenizer_(tokenizer_of(engine.ranks(), model_.record, engine.pretrained(), std::move(call))),
      run_(engine.options()),
      engine_(&engine) {
    // Its ranks fetch only as many learnt positions as its samples have.
    if (graph_.position_limit()) position_limit_ = graph_.positions();
}

Generator::Generator(const Context& context, const Path& model, const GenerateOptions& options)
    : context_(context),
      model_(StoredModel::open(context, model)),
      name_(model_.is_job ? model : model_.file),
      run_(options.run) {
    const Communicator& ranks = context.communicator();
    ranks.agree([&] { graph_ = resolve(model_.record.job.model, 1); });
    position_limit_ = graph_.position_limit();
    tokenizer_ = tokenizer_of(ranks, model_.record, model_.pretrained(ranks), tokenizer_program());
    if (position_limit_)
        model_.record.job.model.input =
            std::clamp<Index>(options.window.value_or(*position_limit_), 1, *position_limit_);
}

Engine& Generator::engine() {
    if (engine_ == nullptr) engine_ = &network_.emplace(model_.network(context_, run_)).engine();
    return *engine_;
}

Index Generator::window_for(const GenerateOptions& options) const {
    return options.window.value_or(position_limit_.value_or(length_limit));
}

void Generator::check(const GenerateOptions& options) const {
    check_language_model(graph_, name_, "generate");
    for (const GraphNode& layer : graph_.layers) {
        if (layer.sequence.has_state || (layer.inputs.size() > 1 && layer.type->takes_memory()))
            throw InputError(fmt::format(
                "{} cannot generate, since no cache keeps what layer {} needs of earlier tokens",
                name_, layer.name));
    }
    check_between("--count", options.count, 0, length_limit);
    check_between("--top-k", options.top_k, 0, size_limit);
    check_between("--samples", options.samples, 1, sequence_limit);
    check_between("--batch", options.batch, 1, 4096);
    check_not_negative("--temperature", options.temperature);
    check_between("--window", window_for(options), 1, position_limit_.value_or(length_limit));
    if (!(options.top_p > 0 && options.top_p <= 1))
        throw SettingError("--top-p",
                           fmt::format("must be above 0 and at most 1, not {}", options.top_p));
    if (std::find(options.stop.begin(), options.stop.end(), "") != options.stop.end())
        throw SettingError("--stop", "must not be empty");
    if (!options.stop.empty() && !tokenizer_)
        throw SettingError("--stop",
                           "needs a model that has a tokenizer, or that was trained on data.text");
}

std::vector<Index> Generator::tokens_of(const Prompt& prompt, const GenerateOptions& options) {
    const auto refuse = [&](const std::string& cause) {
        throw on_all_ranks(InputError(prompt.place + cause));
    };
    if (!prompt.tokens.empty() && (!prompt.text.empty() || !prompt.messages.empty()))
        refuse(" has both tokens and text");
    const bool is_text = !prompt.text.empty() || !prompt.messages.empty();
    if (is_text && !tokenizer_)
        refuse(
            " needs a model that was imported with its tokenizer, or trained on data.text; for "
            "this one, give --tokens, which ganglion-tokenize makes");
    std::vector<Index> tokens = is_text ? tokenizer_->encode(prompt, options.chat) : prompt.tokens;
    if (tokens.empty()) refuse(" has no token");
    const Index vocabulary = ModelInterface::of(graph_, {}).vocabulary;
    for (std::size_t i = 0; i < tokens.size(); ++i) {
        if (tokens[i] < 0 || tokens[i] >= vocabulary)
            refuse(fmt::format(
                ": position {} has the token {}, but the vocabulary has the tokens 0 to {}", i,
                tokens[i], vocabulary - 1));
    }
    if (std::ssize(tokens) > window_for(options))
        refuse(fmt::format(" has {}, but the model takes at most {}",
                           counted(std::ssize(tokens), "token"),
                           counted(window_for(options), "position")));
    if (std::ssize(tokens) + options.count > length_limit)
        refuse(fmt::format(" and --count together are past the limit of {} tokens",
                           format_count(length_limit)));
    return tokens;
}

bool Generator::is_end_token(Index token) const {
    const std::vector<Index>& ends = model_.record.job.model.end_tokens;
    return std::find(ends.begin(), ends.end(), token) != ends.end();
}

/// A plain text goes on from its prompt, which may put a space between them. The end token of a
/// pretrained model is no part of its text.
std::string Generator::text_of(const Generated& sequence, const Prompt& prompt,
                               const GenerateOptions& options, std::size_t first) {
    constexpr std::size_t context = 4;
    std::span<const Index> tokens = sequence.tokens;
    std::span<const Index> before = first > 0 ? tokens.first(first) : sequence.prompt_tokens;
    if (first == 0 && (prompt.text.empty() || options.chat)) before = {};
    if (!tokenizer_->size() && !tokens.empty() && is_end_token(tokens.back()))
        tokens = tokens.first(tokens.size() - 1);
    return tokenizer_->decode(before.last(std::min(before.size(), context)), tokens.subspan(first));
}

bool Generator::can_give_text() {
    try {
        if (tokenizer_) tokenizer_->decode({}, {});
    } catch (const InputError& error) {
        context_.say(fmt::format("warning: the results have no text: {}", error.what()));
        return false;
    }
    return tokenizer_ != nullptr;
}

std::vector<Generated> Generator::run(const std::vector<Prompt>& prompts,
                                      const GenerateOptions& options, bool wants_text) {
    const StandardFloatMode mode;
    const StallLimit limit(context_.communicator(), run_);
    context_.communicator().agree([&] {
        check(options);
        check_between("the number of prompts times --samples",
                      std::ssize(prompts) * options.samples, 1, sequence_limit);
    });
    std::vector<Generated> results;
    Index longest = 0;
    for (const Prompt& prompt : prompts) {
        results.insert(results.end(), options.samples,
                       {.prompt_tokens = tokens_of(prompt, options)});
        longest = std::max(longest, std::ssize(results.back().prompt_tokens));
        wants_text |= prompt.tokens.empty();
    }
    if (!options.stop.empty())
        tokenizer_->decode({}, {});  // so that a missing one is found at once
    const bool has_text =
        (wants_text || !options.stop.empty() || (tokenizer_ && tokenizer_->size())) &&
        can_give_text();
    const Index window = window_for(options);
    if (!position_limit_ && engine_ == nullptr && !model_.is_job &&
        std::min(window, longest + options.count) > graph_.positions()) {
        context_.say(
            fmt::format("note: the model was trained on {0} positions; if its text worsens past "
                        "those, use --window {0}",
                        graph_.positions()));
    }

    // Nearly every token has at least one byte of text, so a stop can lie only in the latest few.
    std::size_t reach = 16;
    for (const std::string& stop : options.stop) reach = std::max(reach, stop.size() + 16);
    const auto has_ended = [&](std::size_t number) {
        const std::vector<Index>& tokens = results[number].tokens;
        if (is_end_token(tokens.back())) return true;
        if (options.stop.empty()) return false;
        const std::string latest = text_of(results[number], prompts[number / options.samples],
                                           options, tokens.size() - std::min(tokens.size(), reach));
        return first_stop(latest, options.stop) != std::string::npos;
    };
    Index choices = std::min(ModelInterface::of(graph_, {}).vocabulary, graph_.output().size());
    if (tokenizer_) choices = std::min(choices, tokenizer_->size().value_or(choices));
    continue_all(engine(), results, {options, window, choices, has_ended});

    for (std::size_t number = 0; has_text && number < results.size(); ++number) {
        const std::string text =
            text_of(results[number], prompts[number / options.samples], options);
        results[number].text = text.substr(0, first_stop(text, options.stop));
    }
    return results;
}

Prompt prompt_in(const Communicator& ranks, const GenerateOptions& options) {
    ranks.agree([&] {
        if (options.prompt.empty() == options.tokens.empty())
            throw InputError("give either --prompt or --tokens, with at least one token");
    });
    return {options.tokens, options.prompt, {}, options.tokens.empty() ? "--prompt" : "the prompt"};
}

std::vector<Generated> generate(const Context& context, const Path& model,
                                const std::vector<Prompt>& prompts,
                                const GenerateOptions& options) {
    const StandardFloatMode mode;
    const StallLimit limit(context.communicator(), options.run);
    return Generator(context, model, options).run(prompts, options);
}

Generated generate(const Context& context, const Path& model, const GenerateOptions& options) {
    const StandardFloatMode mode;
    const StallLimit limit(context.communicator(), options.run);
    return Generator(context, model, options)
        .run({prompt_in(context.communicator(), options)}, options, false)
        .front();
}

}  // namespace ganglion
