#include "base/file_format.hpp"

#include <algorithm>
#include <array>
#include <sstream>

#include <fmt/format.h>

namespace ganglion {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view to_csv = "save the table as CSV";
constexpr std::string_view to_csv_or_tokens =
    "save a table as CSV. For a language model, save the records' texts as one plain text, and "
    "make "
    "tokens of that with ganglion-tokenize";
constexpr std::string_view to_arrays = "save its arrays as HDF5 or .npz";
constexpr std::string_view to_unpacked = "unpack it, or compress it with gzip";
constexpr std::string_view to_images =
    "image files serve only as a model's one input, so store others as arrays";
constexpr ForeignFormat netcdf3{"a netCDF-3 file", "convert it to netCDF-4 with `nccopy -k nc4`"};

constexpr ForeignFormat json{"a JSON file", to_csv_or_tokens};
constexpr ForeignFormat json_lines{
    "a JSON Lines file",
    "for a language model, make examples of its records with `ganglion-tokenize MODEL FILE "
    "examples.h5`. Save a table as CSV"};

struct Signature {
    std::string_view magic;
    ForeignFormat format;
    std::size_t offset = 0;
};

constexpr std::array<Signature, 20> signatures{{
    {"CDF\1", netcdf3},
    {"CDF\2", netcdf3},
    {"CDF\5", netcdf3},
    {"MATLAB 5.0 MAT-file", {"a MATLAB 5 file", "save it from MATLAB with -v7.3"}},
    {"\x0E\x03\x13\x01", {"an HDF4 file", "convert it with h4toh5"}},
    {"PAR1", {"a Parquet file", to_csv_or_tokens}},
    {"ARROW1", {"an Arrow or Feather file", to_csv_or_tokens}},
    {"\xD0\xCF\x11\xE0", {"an Excel 97 or other Office file", to_csv}},
    {"SQLite format 3", {"an SQLite database", to_csv}},
    {"X\n\0\0\0"sv, {"an R data file", to_csv}},
    {"\x80\x04\x95", {"a Python pickle", to_arrays}},
    {"\x80\x05\x95", {"a Python pickle", to_arrays}},
    {"\0\0\0\0{\""sv, {"a safetensors file", to_arrays}, 4},
    {"1AY&SY", {"a bzip2 file", to_unpacked}, 4},
    {"\xFD\x37zXZ", {"an xz file", to_unpacked}},
    {"\x28\xB5\x2F\xFD", {"a Zstandard file", to_unpacked}},
    {"PK\3\4", {"a zip archive, such as a .keras or PyTorch file", "unpack it"}},
    {"ustar", {"a tar archive", "unpack it"}, 257},
    {"\x89PNG", {"a PNG image", to_images}},
    {"\xFF\xD8\xFF", {"a JPEG image", to_images}},
}};

/// Whether a line is a label followed by INDEX:VALUE pairs.
bool is_libsvm_line(const std::string& line) {
    std::istringstream words(line.substr(0, line.find('#')));
    std::string word;
    words >> word;
    if (word.find_first_not_of("0123456789+-.,eE") != word.npos) return false;
    int pairs = 0;
    for (; words >> word; ++pairs) {
        const std::size_t colon =
            word.starts_with("qid") ? 3 : word.find_first_not_of("0123456789");
        if (colon == 0 || colon >= word.size() || word[colon] != ':' ||
            word.find_first_not_of("0123456789+-.eE", colon + 1) != word.npos)
            return false;
    }
    return pairs > 0;
}

constexpr std::string_view json_spaces = " \t\r\n";

/// Takes spaces and then `mark` off the front of the text, if that is what stands there.
bool take_mark(std::string_view& text, char mark) {
    const std::size_t at = text.find_first_not_of(json_spaces);
    if (at == text.npos || text[at] != mark) return false;
    text.remove_prefix(at + 1);
    return true;
}

/// Whether the text starts with a quoted string, and then `next`.
bool starts_with_string(std::string_view text, char next) {
    if (!take_mark(text, '"')) return false;
    std::size_t end = 0;
    while (end < text.size() && text[end] != '"' && text[end] != '\n')
        end += text[end] == '\\' ? 2 : 1;
    text.remove_prefix(std::min(end, text.size()));
    return text.starts_with('"') && take_mark(text, '"') && take_mark(text, next);
}

}  // namespace

std::string ForeignFormat::refusal() const {
    return fmt::format("is {}, which Ganglion cannot read; {}", name, remedy);
}

std::optional<ForeignFormat> foreign_binary_format(std::string_view start) {
    // A table's first column may be called PAR1, but a table has no control characters.
    if (std::none_of(start.begin(), start.end(), [](unsigned char c) { return c < '\t'; }))
        return {};
    for (const Signature& each : signatures) {
        if (start.substr(std::min(each.offset, start.size())).starts_with(each.magic))
            return each.format;
    }
    return {};
}

std::optional<ForeignFormat> json_format(std::string_view text) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    text = text.substr(0, text.find_last_not_of(json_spaces) + 1);
    bool is_list = false;
    while (take_mark(text, '[')) is_list = true;
    if (is_list && text.ends_with(']') && starts_with_string(text, ',')) return json;
    if (!take_mark(text, '{') || !starts_with_string(text, ':')) return {};
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    return !is_list && line.ends_with('}') ? json_lines : json;
}

std::optional<ForeignFormat> foreign_text_format(std::string_view text) {
    constexpr std::size_t most_bytes = 1 << 20;
    std::istringstream lines{std::string(text.substr(0, most_bytes))};
    std::string line;
    // Find the first line that is neither blank nor a comment.
    while (std::getline(lines >> std::ws, line) && (line[0] == '%' || line[0] == '#')) {
    }
    for (char& c : line) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    if (line.starts_with("@relation"))
        return {{"an ARFF file", "save the table as CSV, as Weka and scipy.io.arff can"}};
    if (line.starts_with("[{") || line.starts_with("[[") || line == "{" || line == "[") return json;
    if (is_libsvm_line(line)) {
        return {
            {"a LIBSVM file",
             "read it with sklearn.datasets.load_svmlight_file, and save dense arrays as .npz"}};
    }
    return {};
}

}  // namespace ganglion
