#pragma once

#include <vector>

#include <ganglion/options.hpp>

namespace ganglion {

/// What a folder and its subfolders hold, apart from hidden files. The paths are relative to it,
/// and sorted.
struct ImageFolder {
    std::vector<Path> images{};
    std::vector<Path> others{};
};

/// Whether it is a regular file that starts as a JPEG or PNG image does.
bool is_image_file(const Path& file);

/// It follows links. Throws if there is no image, or one in a format that cannot be read.
ImageFolder list_image_folder(const Path& folder);

}  // namespace ganglion
