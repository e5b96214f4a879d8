// Continues a sequence token by token, with the keys and values of the earlier tokens in a cache.

#include "predict/generate.hpp"

#include <fmt/format.h>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "comm/stall_limit.hpp"
#include "data/tokens.hpp"
#include "job/validate.hpp"
#include "predict/sampling.hpp"

namespace ganglion {
namespace {

/// The most tokens that a prompt and its continuation may have together.
constexpr Index length_limit = Index{1} << 20;

class Continuation {
public:
    Continuation(Engine& engine, Index window) : engine_(engine), window_(window) {
        step_.cache = &cache_;
    }

    /// The logits that follow the last of `tokens`, which must go on from those of the last call.
    /// Past the window, it reads the latest tokens again from position 0.
    std::vector<float> next_logits(std::span<const Index> tokens) {
        if (std::ssize(tokens) > window_) {
            tokens = tokens.last(window_);
            cache_.length = 0;
        }
        // Each token that is fed gets logits, so a long prompt goes in pieces.
        constexpr Index piece = 64;
        while (cache_.length < std::ssize(tokens) - 1)
            feed(tokens.subspan(cache_.length,
                                std::min(piece, std::ssize(tokens) - 1 - cache_.length)));
        feed(tokens.last(1));
        return engine_.collect(last_.position, {0, last_.output.size()}, true);
    }

private:
    void feed(std::span<const Index> tokens) {
        step_.tokens.assign(tokens.begin(), tokens.end());
        engine_.run_step({.share = BatchShare::whole(1),
                          .only_output = last_.position,
                          .new_positions = std::ssize(tokens),
                          .cache_capacity = window_},
                         step_);
        cache_.length += std::ssize(tokens);
    }

    Engine& engine_;
    const GraphNode& last_ = engine_.graph().layers.back();
    Index window_;
    KeyValueCache cache_;
    StepData step_;
};

/// The text of each token; empty if the model was not trained on text.
std::vector<std::string> spellings_of(const RunRecord& record) {
    std::vector<std::string> list;
    for (const std::string_view each : characters_of(record.data.names.alphabet))
        list.emplace_back(each);
    for (int byte = 0; record.job.data.text == TextUnit::bytes && byte < 256; ++byte)
        list.emplace_back(1, static_cast<char>(byte));
    return list;
}

std::vector<Index> first_tokens(const GenerateOptions& options, const RunRecord& record,
                                Index vocabulary) {
    if (options.prompt.empty() == options.tokens.empty())
        throw InputError("give either --prompt or --tokens, with at least one token");
    std::vector<Index> tokens = options.tokens;
    if (record.job.data.text == TextUnit::bytes) {
        for (const char byte : options.prompt) tokens.push_back(static_cast<unsigned char>(byte));
    } else if (!options.prompt.empty() && record.data.names.alphabet.empty()) {
        throw InputError(
            "--prompt needs a model that was trained on data.text; for this one, give --tokens, "
            "which ganglion-tokenize makes");
    } else if (!options.prompt.empty()) {
        tokens = encode_characters(options.prompt, record.data.names.alphabet, "--prompt");
    }
    for (std::size_t i = 0; i < tokens.size(); ++i) {
        if (tokens[i] >= 0 && tokens[i] < vocabulary) continue;
        throw InputError(fmt::format(
            "position {} of the prompt has the token {}, but the vocabulary has the tokens 0 to {}",
            i, tokens[i], vocabulary - 1));
    }
    return tokens;
}

void check_can_generate(const Graph& graph, Index vocabulary, const std::string& name) {
    if (vocabulary == 0)
        throw InputError(name + " cannot generate, since its model has no embedding of tokens");
    for (const GraphNode& layer : graph.layers) {
        if (layer.sequence.looks_ahead)
            throw InputError(
                fmt::format("{} cannot generate, since layer {} is not causal", name, layer.name));
    }
}

Index window_for(const GenerateOptions& options, const Graph& graph, Index prompt) {
    check_between("--count", options.count, 0, length_limit - prompt);
    check_between("--top-k", options.top_k, 0, size_limit);
    check_not_negative("--temperature", options.temperature);
    const Index limit = graph.position_limit().value_or(length_limit);
    const Index window = options.window.value_or(limit);
    check_between("--window", window, 1, limit);
    if (prompt > window) {
        throw InputError(fmt::format("the prompt has {}, but the model takes at most {}",
                                     counted(prompt, "token"), counted(window, "position")));
    }
    return std::min(window, prompt + options.count);
}

}  // namespace

Generated generate(const Context& context, const Path& checkpoint, const GenerateOptions& options) {
    const Communicator& ranks = context.communicator();
    const StallLimit limit(ranks, options.run);
    const Path file = sound_model_in(context, checkpoint);
    const RunRecord record = read_record(ranks, file);
    std::optional<Network> network;
    return generate(context, record, file.string(), options, [&](Index window) -> Engine& {
        Job job = record.job;
        job.model.input = window;
        return network.emplace(read_network(context, file, job, options.run)).engine();
    });
}

Generated generate(const Context& context, const RunRecord& record, const std::string& name,
                   const GenerateOptions& options, const GeneratorSource& source) {
    const StandardFloatMode mode;
    const Communicator& ranks = context.communicator();
    std::vector<Index> tokens;
    Index window = 0;
    Index choices = 0;
    ranks.agree([&] {
        const Graph graph = resolve(record.job.model, 1);
        const Index vocabulary = ModelInterface::of(graph, {}).vocabulary;
        check_can_generate(graph, vocabulary, name);
        tokens = first_tokens(options, record, vocabulary);
        window = window_for(options, graph, std::ssize(tokens));
        choices = std::min(vocabulary, graph.output().size());
        if (!graph.position_limit() && window > graph.positions())
            context.say(
                fmt::format("note: the model was trained on {0} positions; if its text worsens "
                            "past those, use --window {0}",
                            graph.positions()));
    });
    const std::vector<std::string> spellings = spellings_of(record);
    if (!spellings.empty()) choices = std::min(choices, std::ssize(spellings));

    Continuation continuation(source(window), window);
    Generated result;
    std::string text;
    const std::vector<Index>& ends = record.job.model.end_tokens;
    for (Index turn = 0; turn < options.count && !result.ended; ++turn) {
        std::vector<float> logits = continuation.next_logits(tokens);
        tokens.push_back(sample_token(std::span(logits).first(choices), options, turn));
        result.tokens.push_back(tokens.back());
        result.ended = std::find(ends.begin(), ends.end(), tokens.back()) != ends.end();
        if (!spellings.empty()) text += spellings[tokens.back()];
        if (options.keep_logits) result.logits.push_back(std::move(logits));
    }
    if (!spellings.empty()) result.text = text;
    return result;
}

}  // namespace ganglion
