#include "base/text_file.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <fstream>
#include <memory>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"

namespace ganglion {
namespace {

using namespace std::string_view_literals;

using Converter = std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)>;

/// The name that iconv has for an encoding, which people also spell as Python does.
std::string iconv_name(std::string name) {
    for (char& c : name) c = c == '_' ? '-' : c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
    if (name.starts_with("latin-")) name.erase(5, 1);
    if (name.starts_with("iso8859-")) name.insert(3, "-");
    if (name.ends_with("-le") || name.ends_with("-be")) name.erase(name.size() - 3, 1);
    // With no byte order mark, iconv's own choice of order would depend on the machine. Its
    // Shift JIS has no backslash or tilde, unlike the one that Windows and browsers mean.
    constexpr std::array<std::pair<std::string_view, const char*>, 9> aliases{
        {{"", "utf-8"},
         {"utf-8-sig", "utf-8"},
         {"utf16", "utf-16le"},
         {"utf-16", "utf-16le"},
         {"utf32", "utf-32le"},
         {"utf-32", "utf-32le"},
         {"shift-jis", "cp932"},
         {"sjis", "cp932"},
         {"mac-roman", "macintosh"}}};
    for (const auto& [alias, known] : aliases) {
        if (name == alias) return known;
    }
    return name;
}

Converter converter_from(const std::string& encoding) {
    const std::string name = iconv_name(encoding);
    // iconv takes other characters for options, such as //IGNORE, which drops what it cannot read.
    if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == name.npos) {
        iconv_t converter = iconv_open("UTF-8", name.c_str());
        if (reinterpret_cast<std::intptr_t>(converter) != -1) return {converter, iconv_close};
    }
    throw SettingError(
        "data.encoding",
        fmt::format(R"(is "{}", which is not a known encoding; usual ones are )"
                    R"("utf-8", "windows-1252", "latin-1", "utf-16" and "shift_jis")",
                    encoding));
}

/// The encoding that the byte order mark names, or null if there is no mark.
const char* marked_encoding(std::string_view bytes) {
    constexpr std::array<std::pair<std::string_view, const char*>, 5> marks{
        {{"\xEF\xBB\xBF", "UTF-8"},
         {"\xFF\xFE\0\0"sv, "UTF-32LE"},
         {"\0\0\xFE\xFF"sv, "UTF-32BE"},
         {"\xFF\xFE", "UTF-16LE"},
         {"\xFE\xFF", "UTF-16BE"}}};
    for (const auto& [mark, encoding] : marks) {
        if (bytes.starts_with(mark)) return encoding;
    }
    return nullptr;
}

/// Appends the bytes to `text` as UTF-8, as far as they decode. Returns whether all of them do.
bool append_decoded(std::string_view bytes, const std::string& encoding, std::string& text) {
    const Converter converter = converter_from(encoding);
    char* from = const_cast<char*>(bytes.data());  // iconv only reads it
    std::size_t unread = bytes.size();
    std::array<char, 1U << 16U> piece;
    for (bool last = false; !last;) {
        // The last call has no input, and gives a letter that still waits for its accent.
        last = unread == 0;
        char* to = piece.data();
        std::size_t room = piece.size();
        const std::size_t result =
            iconv(converter.get(), last ? nullptr : &from, &unread, &to, &room);
        const bool failed = result == static_cast<std::size_t>(-1) && errno != E2BIG;
        text.append(piece.data(), to);
        if (failed) return false;
    }
    return true;
}

/// Removes the byte order mark and the end-of-file mark of DOS, and ends every line with \n.
std::string with_plain_lines(std::string_view text) {
    while (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    if (text.ends_with('\x1A')) text.remove_suffix(1);
    std::string plain;
    plain.reserve(text.size());
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text.substr(i, 2) != "\r\n") plain += text[i] == '\r' ? '\n' : text[i];
    }
    return plain;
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

void check_encoding(const std::string& encoding) { converter_from(encoding); }

std::string decode_text(std::string_view bytes, const std::string& encoding,
                        const std::string& name, const std::string& remedy) {
    const char* const marked = marked_encoding(bytes);
    const std::string chosen = marked != nullptr ? marked : encoding.empty() ? "UTF-8" : encoding;
    std::string text;
    text.reserve(bytes.size());
    const bool is_whole = append_decoded(bytes, chosen, text);
    text = with_plain_lines(text);
    const std::size_t nul = text.find('\0');
    if (is_whole && nul == text.npos) return text;
    const std::string_view sound = std::string_view(text).substr(0, nul);
    throw InputError(fmt::format(
        "{}: line {} is not {} text{}{}; {}", name,
        1 + std::count(sound.begin(), sound.end(), '\n'), chosen,
        marked != nullptr ? ", which the byte order mark says that it is" : "",
        nul != text.npos ? ": it has a NUL, as binary files and UTF-16 with no byte order mark do"
                         : "",
        remedy));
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
