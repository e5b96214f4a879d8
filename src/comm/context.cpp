#include <cstdio>
#include <cstdlib>

#include <ganglion/context.hpp>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "comm/transport.hpp"

namespace ganglion {

Context::Context(std::unique_ptr<Transport> transport) : communicator_(std::move(transport)) {}

void Context::say(std::string_view line) const {
    const StandardFloatMode mode;
    if (rank() != 0 || quiet) return;
    if (printer) return printer(printable(line));
    // A failure is ignored: a run goes on when its output is lost.
    std::fputs((printable(line) + '\n').c_str(), stderr);
}

void Context::abort(int status) const {
    std::fflush(nullptr);
    communicator_.transport().abort(status);
    std::_Exit(status);
}

}  // namespace ganglion
