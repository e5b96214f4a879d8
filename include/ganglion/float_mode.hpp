#pragma once

/// \file
/// Keeps Ganglion's results independent of the floating-point mode of the program that calls it.

#include <cfenv>

namespace ganglion {

/// Sets this thread to round to nearest, keep subnormals and trap no floating-point exception. The
/// destructor restores the earlier mode.
///
/// A program may be in another mode without knowing it, since loading any library that was built
/// with `-ffast-math` flushes subnormals. So each of Ganglion's functions and threads that computes
/// starts with one of these. One also wraps each call to code that is not Ganglion's, and
/// undoes any change that the code makes. Only the inline functions of math.hpp and operators.hpp
/// leave this to their caller.
class StandardFloatMode {
public:
    StandardFloatMode() {
        fegetmode(&earlier_);
        fesetmode(FE_DFL_MODE);
    }
    StandardFloatMode(const StandardFloatMode&) = delete;
    StandardFloatMode& operator=(const StandardFloatMode&) = delete;
    ~StandardFloatMode() { fesetmode(&earlier_); }

private:
    femode_t earlier_{};
};

}  // namespace ganglion
