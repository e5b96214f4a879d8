#pragma once

// Parses and writes single cells of a table.

#include <optional>
#include <string>
#include <string_view>

#include "base/spelling.hpp"

namespace ganglion {

/// Removes spaces, including no-break ones, from both ends.
std::string_view trimmed(std::string_view text);

/// The form in which names are compared: trimmed, in NFC and in lower case.
inline std::string folded(std::string_view name) { return lower_case(trimmed(name)); }

/// A cell as a message shows it: in backquotes, and cut short if it is long.
std::string shown_cell(const std::string& cell);

/// `decimal` is '.' or ','. The other mark, a space or an apostrophe may separate groups of three
/// digits. TRUE and FALSE are 1 and 0. NaN and infinity do not count as numbers.
std::optional<double> parse_number(std::string_view cell, char decimal);

inline bool is_number(std::string_view cell) {
    return parse_number(cell, '.') || parse_number(cell, ',');
}

/// Whether a cell is empty, or holds one of the usual words for a missing value, such as NA.
bool is_gap(std::string_view cell);

/// Quotes text for a CSV cell, so that a spreadsheet does not take it for a formula.
std::string csv_text(std::string_view text);

}  // namespace ganglion
