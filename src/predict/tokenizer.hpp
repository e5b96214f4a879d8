#pragma once

// Goes between a model's text and its tokens.

#include <memory>

#include <ganglion/analysis.hpp>

#include "store/checkpoint.hpp"

namespace ganglion {

/// Every call is collective. A failure is an InputError on all ranks.
class Tokenizer {
public:
    virtual ~Tokenizer() = default;

    /// For a prompt of text or of messages. With `chat`, a text is a user's message.
    virtual std::vector<Index> encode(const Prompt& prompt, bool chat) = 0;
    /// The text that some tokens add to those `before` them.
    virtual std::string decode(std::span<const Index> before, std::span<const Index> tokens) = 0;
    /// How many tokens have a text, if only those may be drawn.
    virtual std::optional<Index> size() const { return {}; }
};

/// Gives a pretrained model's tokenizer a request, and returns its answer. Both are one line of
/// JSON, which ganglion_tools/language/serving.py describes. Only rank 0 calls it.
using TokenizerCall = std::function<std::string(const std::string&)>;

/// Runs `ganglion-tokenize --serve` from the first call on, for as long as the result lives.
TokenizerCall tokenizer_program();

/// That of a run on `data.text`, or else that in Engine::pretrained(). Null if there is neither.
std::unique_ptr<Tokenizer> tokenizer_of(const Communicator& ranks, const RunRecord& record,
                                        std::string pretrained, TokenizerCall call);

}  // namespace ganglion
