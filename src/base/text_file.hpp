#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <ganglion/options.hpp>

namespace ganglion {

/// A whole file of at most `limit` bytes. Throws an InputError that names it.
std::string read_small_file(const Path& file, Index limit);

/// Text as an editor saved it, as UTF-8 with plain newlines. It may be UTF-8, UTF-16 or UTF-32,
/// with or without a byte-order mark; bytes that are not UTF-8 are taken as Windows-1252.
std::string decode_text(std::string_view bytes);

/// Seconds in "90s", "55m", "1h30m", "2d", or Slurm's "1:30:00" and "1-12:00:00".
std::optional<double> parse_time(const std::string& text);

}  // namespace ganglion
