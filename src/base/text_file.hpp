#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ganglion/options.hpp>

namespace ganglion {

/// Reads a whole file. Throws an InputError if it cannot be read or has more than `limit` bytes.
std::string read_small_file(const Path& file, Index limit);

/// Converts a text file's bytes to UTF-8 with \n for newlines. The file may be UTF-8, UTF-16 or
/// UTF-32, with or without a byte-order mark. Any other file is read as Windows-1252.
std::string decode_text(std::string_view bytes);

/// Seconds in "90s", "55m", "1h30m", "2d", or Slurm's "1:30:00" and "1-12:00:00".
std::optional<double> parse_time(const std::string& text);

}  // namespace ganglion
