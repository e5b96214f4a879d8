#pragma once

#include <string_view>

namespace ganglion {

/// The release of the library that is linked, such as "1.2.3".
std::string_view version();

}  // namespace ganglion
