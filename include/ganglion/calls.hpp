#pragma once

#include <initializer_list>
#include <string>
#include <typeinfo>

#include <ganglion/communicator.hpp>

namespace ganglion::detail {

/// Checks the calls on one differentiable operation. Every failure is an InputError.
class Calls {
public:
    struct Size {
        const char* name;
        std::size_t given;
        Index expected;
    };

    /// If `collective`, so is this, and the ranks must agree on the description and the root.
    Calls(Communicator ranks, std::string description, int root, bool collective = true);

    /// `undoable` is how many forward calls there are for a backward call to undo; -1 for a
    /// forward call.
    void check(const char* call, Index width, Index undoable,
               std::initializer_list<Size> sizes) const;
    [[noreturn]] void refuse(const std::string& cause) const;

private:
    Communicator ranks_;
    std::string description_;
    Index serial_ = 0;  ///< 0 unless collective
};

std::string describe_reduction(const std::type_info& op, const std::type_info& input, bool derived);

}  // namespace ganglion::detail
