#pragma once

#include "predict/tokenizer.hpp"
#include "store/stored_model.hpp"

namespace ganglion {

/// A model that continues prompts. Every call is collective.
class Generator {
public:
    /// For a network that is in memory. `record` is that of its run.
    Generator(Engine& engine, RunRecord record, TokenizerCall call);
    /// It reads the weights only once it has found a first request sound.
    Generator(const Context& context, const Path& model, const GenerateOptions& options);

    /// As generate() with a list of prompts. If all are tokens and there is no stop, a pretrained
    /// model's tokenizer is started only if it `wants_text`.
    std::vector<Generated> run(const std::vector<Prompt>& prompts, const GenerateOptions& options,
                               bool wants_text = true);

private:
    void check(const GenerateOptions& options) const;
    Index window_for(const GenerateOptions& options) const;
    std::vector<Index> tokens_of(const Prompt& prompt, const GenerateOptions& options);
    bool is_end_token(Index token) const;
    /// The text of a sequence's new tokens from number `first` on.
    std::string text_of(const Generated& sequence, const Prompt& prompt,
                        const GenerateOptions& options, std::size_t first = 0);
    /// Whether a tokenizer gives text. One that nothing but the results' texts need may be missing.
    bool can_give_text();
    Engine& engine();

    const Context& context_;
    StoredModel model_;
    std::string name_;  ///< for messages
    Graph graph_;
    std::optional<Index> position_limit_;
    std::unique_ptr<Tokenizer> tokenizer_;
    RunOptions run_;
    std::optional<Network> network_;
    Engine* engine_ = nullptr;
};

/// The prompt that the options themselves have.
Prompt prompt_in(const Communicator& ranks, const GenerateOptions& options);

}  // namespace ganglion
