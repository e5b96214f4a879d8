#include <boost/core/demangle.hpp>

#include <fmt/format.h>
#include <ganglion/calls.hpp>
#include <ganglion/error.hpp>
#include <ganglion/reduction_tree.hpp>

namespace ganglion::detail {

Calls::Calls(Communicator ranks, std::string description, int root, bool collective)
    : ranks_(std::move(ranks)), description_(std::move(description)) {
    if (collective) {
        if (root != all_ranks) description_ += fmt::format(" with root {}", root);
        ranks_.require_same("making " + description_);
        serial_ = ranks_.next_serial();
    }
    if (root < all_ranks || root >= ranks_.size()) {
        InputError error(fmt::format("{}: the ranks are 0 to {}", description_, ranks_.size() - 1));
        error.on_all_ranks = collective;
        throw error;
    }
}

void Calls::refuse(const std::string& cause) const {
    throw InputError(description_ + ": " + cause);
}

void Calls::check(const char* call, Index width, Index undoable,
                  std::initializer_list<Size> sizes) const {
    const auto check_locally = [&] {
        if (undoable == 0) refuse(fmt::format("{} has no forward call to undo", call));
        if (width < 0) refuse("the width is negative");
        for (const auto& [name, given, expected] : sizes) {
            if (static_cast<Index>(given) == expected) continue;
            refuse(fmt::format("{} got {} of size {} on rank {}, and needs {}", call, name, given,
                               ranks_.rank(), expected));
        }
    };
    if (serial_ == 0 || !ranks_.checking()) return check_locally();
    ranks_.require_same(
        fmt::format("{} of {} (number {}, width {})", call, description_, serial_, width));
    ranks_.agree(check_locally);
}

std::string describe_reduction(const std::type_info& op, const std::type_info& input,
                               bool derived) {
    return fmt::format("the {} reduction of {} by {}", derived ? "derived" : "optimised",
                       boost::core::demangle(input.name()), boost::core::demangle(op.name()));
}

}  // namespace ganglion::detail
