#include "data/cells.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

namespace ganglion {
namespace {

using namespace std::string_view_literals;

constexpr std::array spaces{" "sv, "\t"sv, "\u00A0"sv, "\u202F"sv};

bool is_digit(char c) { return c >= '0' && c <= '9'; }

std::string ascii_lower(std::string_view text) {
    std::string lower(text);
    for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    return lower;
}

bool skip(std::string_view& text, std::string_view start) {
    if (!text.starts_with(start)) return false;
    text.remove_prefix(start.size());
    return true;
}

/// Moves the digits at the front of `text` to `plain`, and counts them.
std::size_t take_digits(std::string_view& text, std::string& plain) {
    const auto count = static_cast<std::size_t>(
        std::find_if_not(text.begin(), text.end(), is_digit) - text.begin());
    plain += text.substr(0, count);
    text.remove_prefix(count);
    return count;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
    for (std::size_t before = text.npos; before != text.size();) {
        before = text.size();
        for (const std::string_view space : spaces) {
            skip(text, space);
            if (text.ends_with(space)) text.remove_suffix(space.size());
        }
    }
    return text;
}

std::string shown_cell(const std::string& cell) {
    return "`" + (cell.size() > 40 ? cell.substr(0, 40) + "..." : cell) + "`";
}

std::optional<double> parse_number(std::string_view cell, char decimal) {
    if (cell.size() <= 5 && !cell.empty() && cell[0] > '9') {
        if (ascii_lower(cell) == "true") return 1;
        if (ascii_lower(cell) == "false") return 0;
    }
    std::string plain;
    const bool negative = skip(cell, "-") || skip(cell, "\u2212");
    if (!negative) skip(cell, "+");
    const std::size_t lead = take_digits(cell, plain);
    const bool may_group = lead >= 1 && lead <= 3 && plain[0] != '0';
    for (const std::string_view mark :
         {decimal == '.' ? ","sv : "."sv, " "sv, "\u00A0"sv, "\u202F"sv, "'"sv, "\u2019"sv}) {
        if (!may_group || !cell.starts_with(mark)) continue;
        while (skip(cell, mark)) {
            if (take_digits(cell, plain) != 3) return {};
        }
        break;
    }
    if (skip(cell, {&decimal, 1})) take_digits(cell, plain += '.');
    if (plain.empty() || plain == ".") return {};
    bool tiny = false;
    if (skip(cell, "e") || skip(cell, "E")) {
        tiny = skip(cell, "-");
        if (!tiny) skip(cell, "+");
        if (take_digits(cell, plain += tiny ? "e-" : "e") == 0) return {};
    }
    if (!cell.empty()) return {};
    double value = tiny ? 0 : INFINITY;  // from_chars leaves this if the number is out of range
    std::from_chars(plain.data(), plain.data() + plain.size(), value);
    return negative ? -value : value;
}

bool is_gap(std::string_view cell) {
    // The case matters, since Na is sodium. "None" is too often a real class.
    constexpr std::array words{""sv,    "?"sv,   "NA"sv,  "N/A"sv,  "n/a"sv,  "#N/A"sv, "<NA>"sv,
                               "NaN"sv, "nan"sv, "NAN"sv, "-nan"sv, "NULL"sv, "null"sv, "\\N"sv};
    return std::find(words.begin(), words.end(), cell) != words.end();
}

std::string csv_text(std::string_view text) {
    const bool formula =
        !text.empty() && "=+-@\t\r"sv.find(text[0]) != text.npos && !parse_number(text, '.');
    std::string cell = formula ? "'" : "";
    for (const char c : text) cell += c == '"' ? "\"\"" : std::string(1, c);
    return cell.find_first_of("\",;\t\r\n") == cell.npos ? cell : '"' + cell + '"';
}

}  // namespace ganglion
