#pragma once

#include "data/image_resize.hpp"
#include "data/stream.hpp"

namespace ganglion {

/// Decodes a JPEG or PNG file to one channel of grey, or to red, green and blue, and turns it
/// upright. Transparency and colour profiles are ignored. Any thread may call it.
Picture<std::uint8_t> decode_image(const std::string& name, const Bytes& file, Index channels);

/// Throws what decode_image() would throw, in less time.
void check_image_decodes(const std::string& name, const Bytes& file);

}  // namespace ganglion
