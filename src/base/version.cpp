#include <ganglion/version.hpp>

namespace ganglion {

std::string_view version() { return GANGLION_VERSION; }

}  // namespace ganglion
