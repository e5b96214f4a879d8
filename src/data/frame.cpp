#include "data/frame.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "data/array.hpp"
#include "data/cells.hpp"

namespace ganglion {

std::optional<double> FrameColumn::number(Index row) const {
    if (!words.empty() || !std::isfinite(narrowed(numbers[row]))) return {};
    return numbers[row];
}

std::string FrameColumn::text(Index row) const {
    const double value = numbers[row];
    if (std::isnan(value)) return "NaN";
    if (!words.empty()) return words.at(static_cast<std::size_t>(value));
    const std::string digits = fmt::format("{}", value);
    const bool lacks_point = digits.find_first_not_of("-0123456789") == digits.npos;
    return lacks_point && !is_whole ? digits + ".0" : digits;
}

DataFrame with_plain_words(const std::string& name, DataFrame frame) {
    for (FrameColumn& column : frame) {
        const auto make_plain = [&](std::string& word) {
            if (word.find('\0') != word.npos)
                throw InputError(fmt::format("{}: column `{}` has a NUL, which no text may hold",
                                             name, column.name.c_str()));
            std::string line;
            for (std::size_t i = 0; i < word.size(); ++i) {
                if (word.compare(i, 2, "\r\n") != 0)
                    line += word[i] == '\r' || word[i] == '\n' ? ' ' : word[i];
            }
            word = trimmed(line);
        };
        make_plain(column.name);
        for (std::string& word : column.words) make_plain(word);
    }
    return frame;
}

}  // namespace ganglion
