#include "data/image_header.hpp"

#include <fmt/format.h>
#include <zlib.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"

namespace ganglion {
namespace {

/// An unsigned number of `count` bytes, or 0 if they do not all lie in `bytes`.
Index header_number(std::string_view bytes, Index at, Index count, bool big_endian = true) {
    Index number = 0;
    for (Index i = 0; i < count && at + count <= std::ssize(bytes); ++i)
        number =
            number << 8 | static_cast<std::uint8_t>(bytes[at + (big_endian ? i : count - 1 - i)]);
    return number;
}

/// EXIF has the form of a TIFF file. Damage to it does not harm the pixels, and is ignored.
Index exif_orientation(std::string_view tiff) {
    const auto number = [&](Index at, Index count) {
        return header_number(tiff, at, count, tiff.starts_with("MM"));
    };
    constexpr Index orientation_tag = 0x112;
    constexpr Index long_type = 4;
    const Index directory = number(4, 4);
    for (Index i = 0; i < number(directory, 2); ++i) {
        const Index entry = directory + 2 + 12 * i;
        if (number(entry, 2) != orientation_tag) continue;
        const Index value = number(entry + 8, number(entry + 2, 2) == long_type ? 4 : 2);
        return value >= 1 && value <= 8 ? value : 1;
    }
    return 1;
}

[[noreturn]] void refuse_short_image(const std::string& name) {
    throw InputError(name + " ends before its image does; copy it again, or remove it");
}

void require_8_bits(const std::string& name, Index bits) {
    if (bits <= 8) return;
    throw InputError(fmt::format(
        "{} has {} bits in a channel, and only 8 are read; to keep its levels, make an HDF5 file "
        "with ganglion-images",
        name, bits));
}

/// A JPEG file is a list of markers, which are 0xFF and a code. Most have a length and a body.
ImageHeader read_jpeg_header(const std::string& name, std::string_view file) {
    using namespace std::string_view_literals;
    ImageHeader header;
    bool has_exif = false;
    for (std::size_t at = 2; (at = file.find('\xFF', at)) != file.npos;) {
        const Index code = header_number(file, static_cast<Index>(++at), 1);
        if (code == 0xD9) return header;
        if (code <= 1 || code == 0xFF || (code >= 0xD0 && code <= 0xD8)) continue;
        const Index length = std::max<Index>(header_number(file, static_cast<Index>(++at), 2), 2);
        if (at + length > file.size()) break;
        const std::string_view body = file.substr(at + 2, length - 2);
        at += length;
        if (code == 0xE1 && body.starts_with("Exif\0\0"sv) && !std::exchange(has_exif, true))
            header.orientation = exif_orientation(body.substr(6));
        const bool starts_frame = code >> 4 == 0xC && code != 0xC4 && code != 0xC8 && code != 0xCC;
        if (!starts_frame || header.rows > 0) continue;
        require_8_bits(name, header_number(body, 0, 1));
        header.rows = header_number(body, 1, 2);
        header.columns = header_number(body, 3, 2);
        header.is_cmyk = header_number(body, 5, 1) == 4;
    }
    refuse_short_image(name);
}

/// A PNG file is a list of chunks. Each has a length, a type, a body and a checksum.
ImageHeader read_png_header(const std::string& name, std::string_view file) {
    ImageHeader header;
    for (Index at = 8, length = 0;; at += length + 12) {
        length = header_number(file, at, 4);
        if (at + length + 12 > std::ssize(file)) refuse_short_image(name);
        const std::string_view type = file.substr(at + 4, 4);
        const std::string_view body = file.substr(at + 8, length);
        const bool is_needed = type[0] < 'a';
        const auto* summed = reinterpret_cast<const Bytef*>(type.data());
        if (is_needed && static_cast<Index>(crc32_z(0, summed, length + 4)) !=
                             header_number(file, at + 8 + length, 4))
            throw InputError(name +
                             " is damaged: a checksum is wrong; copy it again, or remove it");
        if (type == "IEND") return header;
        if (type == "eXIf") header.orientation = exif_orientation(body);
        if (type != "IHDR" || at != 8) continue;
        require_8_bits(name, header_number(body, 8, 1));
        header.columns = header_number(body, 0, 4);
        header.rows = header_number(body, 4, 4);
    }
}

}  // namespace

ImageHeader read_image_header(const std::string& name, const Bytes& file) {
    const std::string_view bytes = chars_of(file);
    if (!is_jpeg(bytes) && !is_png(bytes))
        throw InputError(name + " is neither a JPEG nor a PNG image; convert it, or remove it");
    const ImageHeader header =
        is_jpeg(bytes) ? read_jpeg_header(name, bytes) : read_png_header(name, bytes);
    if (header.rows == 0 || header.columns == 0)
        throw InputError(name + " is damaged: it has no pixels; copy it again, or remove it");
    if (header.rows > most_image_pixels / header.columns) {
        throw InputError(fmt::format("{} has {}x{} pixels, and the limit is {}; make it smaller",
                                     name, header.rows, header.columns,
                                     format_count(most_image_pixels)));
    }
    return header;
}

}  // namespace ganglion
