#pragma once

/// \file
/// Internal: the checks that Collective and Reduction make on their callers.

#include <initializer_list>
#include <string>
#include <typeinfo>

#include <ganglion/communicator.hpp>

namespace ganglion::detail {

/// Checks the calls on one differentiable operation. Every failure is an InputError.
class Calls {
public:
    /// A buffer's name, its size, and the size that it should have.
    struct Size {
        const char* name;
        std::size_t given;
        Index expected;
    };

    /// If `collective` is true, every rank must call this, with the same description and root.
    Calls(Communicator ranks, std::string description, int root, bool collective = true);

    /// Checks one call. For a backward call, `undoable` is the number of forward calls that have
    /// had no backward call yet. For a forward call it is -1.
    void check(const char* call, Index width, Index undoable,
               std::initializer_list<Size> sizes) const;
    [[noreturn]] void refuse(const std::string& cause) const;

private:
    Communicator ranks_;
    std::string description_;
    Index serial_ = 0;  ///< the serial number of a collective operation; 0 for any other
};

std::string describe_reduction(const std::type_info& op, const std::type_info& input, bool derived);

}  // namespace ganglion::detail
