#pragma once

// Formatting for the messages that people read.

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion {

std::string format_count(Index count);                        ///< 1,234,567
std::string format_bytes(double bytes);                       ///< 1.5 GiB
std::string format_seconds(double seconds);                   ///< 250 ms, 3m05s
std::string format_shape(Shape shape);                        ///< 784, 1x28x28
std::string format_list(std::span<const Index> values);       ///< [3, 4]
std::string counted(Index count, std::string_view singular);  ///< 1 rank, 2 ranks

/// "rank 3" or "ranks 0, 4-7". The ranks must be sorted. A long list is cut short.
std::string format_ranks(std::span<const int> ranks);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// Joins the parts with commas, and leaves out the middle of a long list.
std::string abridged(std::span<const std::string> parts);

/// Joins the lines, with a newline after each.
std::string as_lines(std::span<const std::string> lines);

/// Splits a text at its newlines.
std::vector<std::string> lines_of(const std::string& text);

/// The candidate that `word` probably misspells or abbreviates, if there is one.
std::optional<std::string> near_match(std::string_view word,
                                      std::span<const std::string> candidates);

/// The length in bytes of the UTF-8 character that starts `text`, or 0 if no valid one does.
std::size_t utf8_length(std::string_view text);

/// Makes text safe for a terminal. Each byte of a control character other than a newline, and each
/// byte that is not valid UTF-8, is written as an escape such as \x1B. A second call changes
/// nothing.
std::string printable(std::string_view text);

/// Aligns the cells in columns, one line for each row, with no newline at the end.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// The message for the current value of errno.
std::string system_error_text();

}  // namespace ganglion
