#include "base/text_file.hpp"

#include <iconv.h>

#include <array>
#include <cctype>
#include <charconv>
#include <fstream>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"

namespace ganglion {
namespace {

using namespace std::string_view_literals;

/// The encoding of the bytes, or null if they are UTF-8. The rule is exact on purpose: a
/// statistical detector takes short Western files for other alphabets, which would rename a run's
/// columns and classes.
const char* foreign_encoding(std::string_view bytes) {
    // The first character is a byte-order mark, or has zero bytes in UTF-16 and UTF-32.
    if (bytes.size() >= 4) {
        if (bytes.substr(2, 2) == "\0\0"sv) return "UTF-32LE";
        if (bytes.starts_with("\0\0"sv)) return "UTF-32BE";
        if (bytes.starts_with("\xFF\xFE") || bytes[1] == '\0') return "UTF-16LE";
        if (bytes.starts_with("\xFE\xFF") || bytes[0] == '\0') return "UTF-16BE";
    }
    while (const std::size_t length = utf8_length(bytes)) bytes.remove_prefix(length);
    return bytes.empty() ? nullptr : "CP1252";
}

/// Bytes that are not valid in the encoding are all returned as they are.
std::string to_utf8(std::string_view bytes, const char* encoding) {
    iconv_t converter = iconv_open("UTF-8", encoding);
    if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::string(bytes);
    std::string text(3 * bytes.size(), '\0');
    char* from = const_cast<char*>(bytes.data());  // iconv only reads it
    char* to = text.data();
    std::size_t unread = bytes.size();
    std::size_t room = text.size();
    iconv(converter, &from, &unread, &to, &room);
    iconv_close(converter);
    return unread > 0 ? std::string(bytes) : std::string(text.data(), to);
}

/// Takes a number without a sign off the front of `text`.
std::optional<double> take_number(std::string_view& text) {
    double value = 0;
    if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) == 0) return {};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{}) return {};
    text.remove_prefix(end - text.data());
    return value;
}

/// Seconds in Slurm's HOURS:MINUTES:SECONDS or DAYS-HOURS:MINUTES:SECONDS.
std::optional<double> parse_clock(std::string_view text) {
    double seconds = 0;
    const bool has_days = text.find('-') != text.npos;
    constexpr std::array<std::pair<double, std::string_view>, 4> fields{
        {{86400, "-"}, {3600, ":"}, {60, ":"}, {1, ""}}};
    for (std::size_t field = has_days ? 0 : 1; field < fields.size(); ++field) {
        const auto [unit, separator] = fields[field];
        const auto number = take_number(text);
        if (!number || !text.starts_with(separator)) return {};
        text.remove_prefix(separator.size());
        seconds += *number * unit;
    }
    return text.empty() ? std::optional(seconds) : std::nullopt;
}

}  // namespace

std::string read_small_file(const Path& file, Index limit) {
    std::error_code ignored;
    if (std::filesystem::is_directory(file, ignored)) {
        throw InputError(fmt::format("{}: this is a folder, not a file", file.string()));
    }
    std::ifstream stream(file, std::ios::binary);
    if (!stream)
        throw InputError(fmt::format("{}: cannot open: {}", file.string(), system_error_text()));
    std::string bytes;
    std::array<char, 4096> chunk{};
    while (stream.read(chunk.data(), chunk.size()) || stream.gcount() > 0) {
        bytes.append(chunk.data(), stream.gcount());
        if (std::ssize(bytes) > limit) {
            throw InputError(fmt::format("{}: larger than the limit of {}", file.string(),
                                         format_bytes(static_cast<double>(limit))));
        }
    }
    return bytes;
}

std::string decode_text(std::string_view bytes) {
    const char* encoding = foreign_encoding(bytes);
    const std::string converted = encoding == nullptr ? "" : to_utf8(bytes, encoding);
    std::string_view text = encoding == nullptr ? bytes : converted;
    while (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    if (text.ends_with('\x1A')) text.remove_suffix(1);  // the end-of-file mark of DOS
    std::string plain;
    plain.reserve(text.size());
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text.substr(i, 2) != "\r\n") plain += text[i] == '\r' ? '\n' : text[i];
    }
    return plain;
}

std::optional<double> parse_time(const std::string& text) {
    if (text.find(':') != text.npos) return parse_clock(text);
    constexpr std::array<double, 4> unit_seconds{1, 60, 3600, 86400};
    std::string_view rest = text;
    double seconds = 0;
    do {
        const auto number = take_number(rest);
        const std::size_t unit = rest.empty() ? rest.npos : "smhd"sv.find(rest[0]);
        if (!number || unit == rest.npos) return {};
        rest.remove_prefix(1);
        seconds += *number * unit_seconds[unit];
    } while (!rest.empty());
    return seconds;
}

}  // namespace ganglion
