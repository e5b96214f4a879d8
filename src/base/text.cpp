#include "base/text.hpp"

#include <array>
#include <cerrno>
#include <cmath>
#include <numeric>
#include <sstream>
#include <system_error>

#include <fmt/format.h>

#include "base/digest.hpp"

namespace ganglion {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t j = 1; j <= b.size(); ++j) {
            const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
            diagonal = row[j];
            row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
        }
    }
    return row.back();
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

std::string format_shape(Shape shape) {
    if (!shape.image) return std::to_string(shape.channels);
    return fmt::format("{}x{}x{}", shape.channels, shape.rows, shape.columns);
}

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

std::string nearest(std::string_view word, std::span<const std::string> candidates) {
    // "learning_rate" is many edits from "lr", and "batch_size" from "batch".
    std::string initials;
    for (std::size_t i = 0; i < word.size(); ++i) {
        if (i == 0 || word[i - 1] == '_') initials += word[i];
    }
    const auto cost = [&](const std::string& candidate) {
        const std::size_t edits = 2 * edit_distance(word, candidate);
        const bool abbreviates = candidate == initials || word.find(candidate) != word.npos;
        return abbreviates ? std::min<std::size_t>(edits, 5) : edits;
    };
    const auto best = std::min_element(candidates.begin(), candidates.end(),
                                       [&](auto& a, auto& b) { return cost(a) < cost(b); });
    return best == candidates.end() ? "" : *best;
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
