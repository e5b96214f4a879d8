#pragma once

// Reads JPEG and PNG files as data. They stay on the disk, and are decoded as they are needed.

#include "data/files.hpp"

namespace ganglion {

/// Whether it is a folder, or a JPEG or PNG file.
bool holds_images(const Path& source);

/// Collective if `expected.node` is set. If `with_classes`, the targets are the classes that the
/// subfolders name. They are null if the images for a prediction are not sorted into classes that
/// the model knows.
Arrays read_images(const Path& source, const Expectation& expected, bool with_classes);

}  // namespace ganglion
