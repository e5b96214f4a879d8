#pragma once

// Finds the size and the orientation of a JPEG or PNG image, without decoding it.

#include <span>

#include "data/stream.hpp"

namespace ganglion {

constexpr Index most_image_pixels = Index{1} << 27;

inline bool is_jpeg(std::string_view start) { return start.starts_with("\xFF\xD8\xFF"); }
inline bool is_png(std::string_view start) { return start.starts_with("\x89PNG\r\n\x1A\n"); }

struct ImageHeader {
    Index rows = 0;  ///< as they are stored
    Index columns = 0;
    bool is_cmyk = false;
    Index orientation = 1;  ///< EXIF's number, from 1 to 8

    /// The shape of the image once it has been turned upright.
    Shape upright(Index channels) const {
        return orientation > 4 ? Shape(channels, columns, rows) : Shape(channels, rows, columns);
    }
};

/// Throws, naming the file, if it is no such image, is cut short, fails a checksum, has more than
/// 8 bits in a channel, or is too large.
ImageHeader read_image_header(const std::string& name, const Bytes& file);

}  // namespace ganglion
