// NumPy's .npy: a magic string, a version, the length of a header, the header as a Python
// dictionary, and the values. An .npz file is a zip archive of those.

#include <zip.h>

#include <bit>
#include <charconv>
#include <memory>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ganglion/error.hpp>

#include "data/binary.hpp"

namespace ganglion {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr Index header_limit = 1 << 20;
constexpr std::size_t axis_limit = 64;  // NumPy's own

bool starts_with(const Bytes& bytes, std::string_view magic) {
    return std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size())
        .starts_with(magic);
}

/// The text that follows a key. The header must have no spaces, and only single quotes.
std::string_view after(std::string_view header, const std::string& key, const Stream& stream) {
    const std::size_t at = header.find("'" + key + "':");
    if (at == header.npos) stream.refuse(fmt::format("is damaged: its header has no '{}'", key));
    return header.substr(at + key.size() + 3);
}

std::vector<Index> npy_shape(std::string_view text, const Stream& stream) {
    std::vector<Index> shape;
    for (char before = '('; text.starts_with(before) && shape.size() <= axis_limit; before = ',') {
        Index extent = -1;
        text.remove_prefix(std::from_chars(text.data() + 1, text.data() + text.size(), extent).ptr -
                           text.data());
        if (extent < 0) break;
        shape.push_back(extent);
        if (text.starts_with('L')) text.remove_prefix(1);  // as Python 2 wrote it
    }
    if (!text.starts_with(')') || shape.size() > axis_limit)
        stream.refuse("is damaged: its header has no valid shape");
    return shape;
}

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const Path& file) {
    int code = 0;
    Archive archive(zip_open(file.c_str(), ZIP_RDONLY, &code), zip_discard);
    if (archive) return archive;
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    throw InputError(fmt::format("{} is truncated or damaged: {}", file.string(), cause));
}

}  // namespace

bool is_npy(const Bytes& start) { return starts_with(start, npy_magic); }
bool is_zip(const Bytes& start) {
    return starts_with(start, "PK\x03\x04") || starts_with(start, "PK\x05\x06");
}

std::optional<NumberType> npy_number_type(std::string_view text) {
    if (text.size() != 3 || std::string_view("<>|=").find(text[0]) == text.npos) return {};
    const bool big = text[0] == '>' || (text[0] == '=' && std::endian::native == std::endian::big);
    const NumberType type{text.substr(1) == "b1" ? 'u' : text[1], text[2] - '0', big};
    const bool sized = type.bytes == 2 || type.bytes == 4 || type.bytes == 8;
    const bool valid = type.kind == 'f' ? sized : !type.floating() && (sized || type.bytes == 1);
    return valid ? std::optional(type) : std::nullopt;
}

NpyHeader read_npy_header(Stream& stream) {
    const auto take = [&](Index count) {
        Bytes bytes = stream.take(count);
        if (std::ssize(bytes) < count) stream.refuse("is truncated inside its header");
        return bytes;
    };
    const Bytes start = take(8);
    if (!is_npy(start) || start[6] < 1 || start[6] > 3)
        stream.refuse("is not an .npy file of version 1, 2 or 3");
    const NumberType counter{'u', start[6] == 1 ? 2 : 4, false};
    const auto length = static_cast<Index>(counter.bits(take(counter.bytes).data()));
    if (length > header_limit) stream.refuse("is damaged: its header claims more than 1 MiB");
    std::string header;
    for (const std::uint8_t c : take(length)) {
        if (c != ' ') header += c == '"' ? '\'' : static_cast<char>(c);
    }
    std::string_view type = after(header, "descr", stream);
    type = type.starts_with('\'') ? type.substr(1, type.find('\'', 1) - 1) : "";
    const std::string_view order = after(header, "fortran_order", stream);
    if (!order.starts_with("True") && !order.starts_with("False"))
        stream.refuse("is damaged: its header has no valid fortran_order");
    return {std::string(type), npy_shape(after(header, "shape", stream), stream),
            order.starts_with("True")};
}

SharedArray read_npy(Stream& stream, ReadMode mode) {
    const NpyHeader header = read_npy_header(stream);
    if (header.type.empty())
        stream.refuse("holds records with named fields; save a plain array of numbers");
    const std::optional<NumberType> type = npy_number_type(header.type);
    if (!type)
        stream.refuse(
            fmt::format("does not hold real numbers, but the type '{}'; convert it with astype",
                        header.type.substr(0, 20)));
    return read_values(stream, *type, header.shape, header.column_major, mode);
}

std::string npy_header(const std::vector<Index>& shape) {
    constexpr std::size_t length = 118;  // so that the values start at byte 128
    const std::string fields =
        fmt::format("{{'descr': '{}f4', 'fortran_order': False, 'shape': ({}), }}",
                    std::endian::native == std::endian::big ? '>' : '<',
                    shape.size() == 1 ? fmt::format("{},", shape[0])
                                      : fmt::format("{}", fmt::join(shape, ", ")));
    return std::string(npy_magic) + std::string{1, 0, length, 0} +
           fmt::format("{:{}}\n", fields, length - 1);
}

NpzFile::NpzFile(const Path& file) : file_(file), archive_(open_archive(file)) {}

std::vector<std::string> NpzFile::members() const {
    std::vector<std::string> names;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive_.get(), 0); ++i) {
        const char* found = zip_get_name(archive_.get(), i, 0);
        const std::string_view name = found != nullptr ? found : "";
        if (name.ends_with(".npy")) names.emplace_back(name.substr(0, name.size() - 4));
    }
    if (!names.empty()) return names;
    throw InputError(
        file_.string() +
        " is a zip archive with no NumPy arrays; unpack it, or save a spreadsheet as CSV");
}

Stream NpzFile::open(const std::string& member) const {
    const std::shared_ptr<zip>& archive = archive_;
    const std::string name = file_.string() + ":/" + member;
    const std::string inner = member + ".npy";
    zip_stat_t entry;
    const std::shared_ptr<zip_file_t> opened(zip_fopen(archive.get(), inner.c_str(), 0),
                                             [archive](zip_file_t* each) {
                                                 if (each != nullptr) zip_fclose(each);
                                             });
    if (!opened || zip_stat(archive.get(), inner.c_str(), 0, &entry) != 0)
        throw InputError(fmt::format("{} cannot be read: {}", name, zip_strerror(archive.get())));
    const auto most =
        std::min<std::uint64_t>(entry.size, std::filesystem::file_size(file_) * most_compression);
    return {name, static_cast<Index>(most), [opened, name](std::uint8_t* to, Index count) {
                Index done = 0;
                for (zip_int64_t got = 1; got > 0 && done < count; done += got) {
                    got = zip_fread(opened.get(), to + done, count - done);
                    if (got < 0)
                        throw InputError(fmt::format("{} is damaged: {}", name,
                                                     zip_file_strerror(opened.get())));
                }
                return done;
            }};
}

SharedArray read_npz(const Path& file, const std::string& member, ReadMode mode) {
    Stream stream = NpzFile(file).open(member);
    return read_npy(stream, mode);
}

}  // namespace ganglion
