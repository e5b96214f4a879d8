#pragma once

// Plain text and flat arrays of tokens, as the samples of a sequence model.

#include "data/files.hpp"
#include "data/stream.hpp"

namespace ganglion {

/// The characters of a UTF-8 text, one by one.
std::vector<std::string_view> characters_of(std::string_view text);

/// Each character's place in an alphabet. An error calls the text `name`.
std::vector<Index> encode_characters(std::string_view text, std::string_view alphabet,
                                     const std::string& name);

/// Reads a text as a flat array of tokens. Its characters are numbered by the expected alphabet,
/// or, if there is none, in the order of their code points.
SharedArray read_text(Stream& stream, const Expectation& expected);

/// Cuts a flat array into consecutive windows, whose targets are the next tokens.
Arrays windows_of(const SharedArray& tokens, const Expectation& expected);

/// Whether each position's target is the next token. That holds for a text, for a flat array of
/// tokens, and for targets that are the inputs shifted by one. Targets that are negative, such as
/// -100, or that are `ignore_class`, are not compared.
bool predicts_next_tokens(const Dataset& data, std::optional<Index> ignore_class = {});

/// Throws if all the targets that count, in the same sense, are the inputs at their own positions.
void refuse_unshifted_targets(const Dataset& data, std::optional<Index> ignore_class);

}  // namespace ganglion
