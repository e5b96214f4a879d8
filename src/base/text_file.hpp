#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ganglion/options.hpp>

namespace ganglion {

/// Reads a whole file. Throws an InputError if it cannot be read or has more than `limit` bytes.
std::string read_small_file(const Path& file, Index limit);

/// Throws a SettingError for data.encoding unless decode_text knows this encoding.
void check_encoding(const std::string& encoding);

/// Converts a text file's bytes to UTF-8 with \n for newlines. Their encoding is what their byte
/// order mark says, or else `encoding`, or else UTF-8. Bytes that do not decode, or a NUL, give an
/// InputError with the file's `name`, the line and the `remedy`.
std::string decode_text(std::string_view bytes, const std::string& encoding,
                        const std::string& name, const std::string& remedy);

/// Seconds in "90s", "55m", "1h30m", "2d", or Slurm's "1:30:00" and "1-12:00:00".
std::optional<double> parse_time(const std::string& text);

}  // namespace ganglion
