#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <numeric>
#include <sstream>
#include <system_error>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/digest.hpp"

namespace ganglion {
namespace {

/// The number of letters to insert, delete, replace or swap with a neighbour to turn `a` into `b`.
std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    std::vector<std::size_t> above = row;
    std::vector<std::size_t> two_above = row;
    for (std::size_t i = 1; i <= a.size(); ++i) {
        two_above.swap(above);
        above.swap(row);
        row[0] = i;
        for (std::size_t j = 1; j <= b.size(); ++j) {
            const std::size_t replaced = above[j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1);
            row[j] = std::min({replaced, above[j] + 1, row[j - 1] + 1});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = std::min(row[j], two_above[j - 2] + 1);
        }
    }
    return row.back();
}

/// In lower case, and cut to a length that bounds the cost of edit_distance.
std::string case_folded(std::string_view word) {
    std::string letters(word.substr(0, 100));
    for (char& letter : letters) {
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    }
    return letters;
}

/// Whether `brief` is the initials of `full`, as "lr" is of "learning_rate", or starts one of its
/// words, as "batch" does in "batch_size".
bool abbreviates(const std::string& brief, const std::string& full) {
    std::string initials;
    for (std::size_t i = 0; i < full.size(); ++i) {
        if (i > 0 && full[i - 1] != '_') continue;
        if (brief.size() >= 3 && full.compare(i, brief.size(), brief) == 0) return true;
        initials += full[i];
    }
    return brief.size() >= 2 && brief == initials;
}

struct Match {
    std::string candidate;
    bool near = false;
};

Match best_match(std::string_view word, std::span<const std::string> candidates) {
    const std::string given = case_folded(word);
    Match best;
    std::pair least_cost{true, std::string::npos};
    for (const std::string& candidate : candidates) {
        const std::string known = case_folded(candidate);
        const std::size_t edits = edit_distance(given, known);
        const bool abbreviated = abbreviates(known, given) || abbreviates(given, known);
        const bool near = abbreviated || 3 * edits <= std::max(given.size(), known.size());
        // An abbreviation counts as two and a half edits.
        const std::pair cost{!near, abbreviated ? std::min<std::size_t>(2 * edits, 5) : 2 * edits};
        if (cost >= least_cost) continue;
        least_cost = cost;
        best = {candidate, near};
    }
    return best;
}

}  // namespace

std::string format_count(Index count) {
    if (count < 1000) return std::to_string(count);
    return fmt::format("{},{:03}", format_count(count / 1000), count % 1000);
}

std::string format_bytes(double bytes) {
    constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    std::size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
    return fmt::format("{:.{}f} {}", bytes, unit == 0 ? 0 : 1, units[unit]);
}

std::string format_seconds(double seconds) {
    if (seconds < 1e-3) return fmt::format("{:.1f} us", seconds * 1e6);
    if (seconds < 1) return fmt::format("{:.1f} ms", seconds * 1e3);
    if (seconds < 60) return fmt::format("{:.1f} s", seconds);
    const auto whole = std::llround(seconds);
    if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
    return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string format_shape(Shape shape) { return fmt::format("{}", fmt::join(shape.extents(), "x")); }

std::string format_list(std::span<const Index> values) {
    std::vector<std::string> parts;
    for (const Index value : values) parts.push_back(std::to_string(value));
    return "[" + join(parts) + "]";
}

std::string counted(Index count, std::string_view singular) {
    return fmt::format("{} {}{}", format_count(count), singular, count == 1 ? "" : "s");
}

std::string format_ranks(std::span<const int> ranks) {
    std::vector<std::string> runs;
    for (std::size_t first = 0, end = 1; first < ranks.size(); first = end++) {
        if (runs.size() == 16) {
            runs.push_back(fmt::format("and {} more", ranks.size() - first));
            break;
        }
        while (end < ranks.size() && ranks[end] == ranks[end - 1] + 1) ++end;
        runs.push_back(end - first > 1 ? fmt::format("{}-{}", ranks[first], ranks[end - 1])
                                       : std::to_string(ranks[first]));
    }
    return (ranks.size() == 1 ? "rank " : "ranks ") + join(runs);
}

std::string join(std::span<const std::string> parts, std::string_view separator) {
    std::string text;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (i > 0) text += separator;
        text += parts[i];
    }
    return text;
}

std::string abridged(std::span<const std::string> parts) {
    return parts.size() <= 16 ? join(parts)
                              : join(parts.first(10)) + ", ..., " + join(parts.last(3));
}

std::string as_lines(std::span<const std::string> lines) {
    return lines.empty() ? "" : join(lines, "\n") + "\n";
}

std::vector<std::string> lines_of(const std::string& text) {
    std::vector<std::string> lines;
    std::istringstream stream(text);
    for (std::string line; std::getline(stream, line);) lines.push_back(line);
    return lines;
}

std::optional<std::string> near_match(std::string_view word,
                                      std::span<const std::string> candidates) {
    const Match best = best_match(word, candidates);
    return best.near ? std::optional(best.candidate) : std::nullopt;
}

std::size_t utf8_length(std::string_view text) {
    if (text.empty()) return 0;
    const auto first = static_cast<unsigned char>(text[0]);
    const std::size_t length = std::countl_one(first);
    if (length == 0) return 1;
    if (length == 1 || length > std::min<std::size_t>(text.size(), 4)) return 0;
    unsigned code = first & (0x7FU >> length);
    for (const unsigned char byte : text.substr(1, length - 1)) {
        if (std::countl_one(byte) != 1) return 0;
        code = code << 6U | (byte & 0x3FU);
    }
    constexpr std::array least_code{0x80U, 0x800U, 0x10000U};
    const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code >= least_code[length - 2] && code <= 0x10FFFF && !surrogate ? length : 0;
}

std::string printable(std::string_view text) {
    std::string safe;
    while (!text.empty()) {
        const std::size_t length = utf8_length(text);
        const std::string_view letter = text.substr(0, std::max<std::size_t>(length, 1));
        // The second range holds DEL and the C1 controls, which some terminals obey too.
        const bool control =
            (letter < " " && letter != "\n") || (letter >= "\x7F" && letter <= "\xC2\x9F");
        if (length == 0 || control) {
            for (const unsigned char byte : letter) safe += fmt::format("\\x{:02X}", byte);
        } else {
            safe += letter;
        }
        text.remove_prefix(letter.size());
    }
    return safe;
}

std::string format_table(const std::vector<std::vector<std::string>>& rows) {
    std::vector<std::size_t> widths;
    for (const auto& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
    }
    std::vector<std::string> lines;
    for (const auto& row : rows) {
        std::string line;
        for (std::size_t i = 0; i < row.size(); ++i) {
            line += fmt::format("  {:{}}", row[i], widths[i]);
        }
        line.erase(line.find_last_not_of(' ') + 1);
        lines.push_back(line);
    }
    return join(lines, "\n");
}

std::string format_digest(Digest digest) { return fmt::format("{:016x}", digest); }

std::string system_error_text() { return std::generic_category().message(errno); }

}  // namespace ganglion
