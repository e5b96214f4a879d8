#pragma once

#include <string>
#include <utility>

#include <ganglion/options.hpp>

namespace ganglion {

/// Splits "file.h5:/dataset" into its two parts. The second is empty if it names only a file.
inline std::pair<Path, std::string> file_and_member(const Path& source) {
    std::error_code ignored;
    const std::string& text = source.native();
    const std::size_t mark = text.rfind(":/");
    if (mark == text.npos || std::filesystem::exists(source, ignored)) return {source, ""};
    return {text.substr(0, mark), text.substr(mark + 1)};
}

/// Whether two paths lead to one file, through any symbolic or hard links.
inline bool is_same_file(const Path& a, const Path& b) {
    std::error_code missing;
    return std::filesystem::equivalent(a, b, missing);
}

}  // namespace ganglion
