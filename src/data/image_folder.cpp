#include "data/image_folder.hpp"

#include <fstream>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "data/image_header.hpp"

namespace ganglion {
namespace {

/// `suffixes` has a space on each side of each.
bool has_suffix_among(const Path& file, std::string_view suffixes) {
    std::string suffix = " " + file.extension().string() + " ";
    for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    return suffixes.find(suffix) != suffixes.npos;
}

/// Refuses an image that would otherwise be left out of its class.
bool counts_as_image(const Path& file) {
    if (has_suffix_among(file, " .jpg .jpeg .jpe .jfif .png ") || is_image_file(file)) return true;
    if (has_suffix_among(file, " .bmp .gif .tif .tiff .webp .pbm .pgm .ppm .pnm "))
        throw InputError(file.string() +
                         " is neither a JPEG nor a PNG image; convert it, or make an HDF5 file of "
                         "the folder with ganglion-images");
    if (has_suffix_among(file,
                         " .heic .heif .avif .jxl .jp2 .j2k .tga .psd .svg .exr .hdr .dcm .fits "
                         ".nii .dng .cr2 .cr3 .nef .arw "))
        throw InputError(file.string() +
                         " is neither a JPEG nor a PNG image; convert it, or remove it");
    return false;
}

/// `above` has the real paths of the folders that led to `root / inner`.
void list_images_under(const Path& root, const Path& inner, std::vector<Path> above,
                       ImageFolder& found) {
    const Path folder = root / inner;
    const Path real = std::filesystem::canonical(folder);
    for (const Path& each : above) {
        if (std::mismatch(real.begin(), real.end(), each.begin(), each.end()).first == real.end())
            throw InputError(folder.string() + " is a link to a folder that holds it; remove it");
    }
    above.push_back(real);
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder))
        names.push_back(entry.path().filename());
    std::sort(names.begin(), names.end());
    for (const std::string& name : names) {
        if (name.starts_with('.') || name == "__MACOSX") continue;
        const auto status = std::filesystem::status(folder / name);
        if (!exists(status))
            throw InputError((folder / name).string() +
                             " is a link that leads to no file; mend or remove it");
        if (is_directory(status)) {
            list_images_under(root, inner / name, above, found);
        } else {
            const bool is_image = is_regular_file(status) && counts_as_image(folder / name);
            (is_image ? found.images : found.others).push_back(inner / name);
        }
    }
}

}  // namespace

bool is_image_file(const Path& file) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(file, ignored)) return false;
    std::string start(8, ' ');
    std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
    return is_jpeg(start) || is_png(start);
}

ImageFolder list_image_folder(const Path& folder) {
    ImageFolder found;
    try {
        list_images_under(folder, {}, {}, found);
    } catch (const std::filesystem::filesystem_error& error) {
        throw InputError(fmt::format("cannot read {}: {}",
                                     (error.path1().empty() ? folder : error.path1()).string(),
                                     error.code().message()));
    }
    if (found.images.empty())
        throw InputError(folder.string() + " is a folder with no JPEG or PNG image in it");
    return found;
}

}  // namespace ganglion
