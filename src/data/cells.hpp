#pragma once

// What the cells of a table say.

#include <optional>
#include <string>
#include <string_view>

namespace ganglion {

/// Without spaces at its ends, no-break ones included.
std::string_view trimmed(std::string_view text);

/// Names match whatever their ASCII letters' case.
std::string folded(std::string_view name);

/// `decimal` is '.' or ','. The other, a space or an apostrophe may part groups of three digits.
/// TRUE and FALSE are 1 and 0; NaN and infinity are no numbers.
std::optional<double> parse_number(std::string_view cell, char decimal);

inline bool is_number(std::string_view cell) {
    return parse_number(cell, '.') || parse_number(cell, ',');
}

/// As a CSV cell that a spreadsheet does not take for a formula.
std::string csv_text(std::string_view text);

}  // namespace ganglion
