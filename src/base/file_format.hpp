#pragma once

// Recognises common file formats that Ganglion cannot read, so that an error can name them.

#include <optional>
#include <string>
#include <string_view>

namespace ganglion {

/// How much of the start of a file is needed to recognise a binary format.
constexpr std::size_t format_probe_bytes = 512;

struct ForeignFormat {
    std::string_view name;    ///< "a netCDF-3 file"
    std::string_view remedy;  ///< how to turn it into data that can be read

    /// The rest of a sentence that starts with the file's name.
    std::string refusal() const;
};

std::optional<ForeignFormat> foreign_binary_format(std::string_view start);

/// Recognises JSON and JSON Lines, which are neither a table nor plain text.
std::optional<ForeignFormat> json_format(std::string_view text);

/// Text may look like these formats by chance, so ask only about text that is not a valid table.
std::optional<ForeignFormat> foreign_text_format(std::string_view text);

}  // namespace ganglion
