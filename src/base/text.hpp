#pragma once

// Small pieces of the messages that people read.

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

/// rank 3; ranks 0, 4-7. They are in order, and a long list is cut short.
std::string format_ranks(std::span<const int> ranks);

std::string join(std::span<const std::string> parts, std::string_view separator = ", ");

/// The same, with only the ends of a long list.
std::string abridged(std::span<const std::string> parts);

/// Each followed by a newline, and the reverse.
std::string as_lines(std::span<const std::string> lines);
std::vector<std::string> lines_of(const std::string& text);

/// The candidate with the fewest edits from `word`.
std::string nearest(std::string_view word, std::span<const std::string> candidates);

/// Aligned columns, one line a row, with no newline at the end.
std::string format_table(const std::vector<std::vector<std::string>>& rows);

/// What errno says now.
std::string system_error_text();

}  // namespace ganglion
