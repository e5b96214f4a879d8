#include "base/spelling.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

namespace ganglion {
namespace {

bool is_ascii(std::string_view text) {
    return std::all_of(text.begin(), text.end(), [](unsigned char byte) { return byte < 0x80; });
}

/// The text in NFC, after `change`, unless that is null, has been applied to each code point.
std::string normalized(std::string_view text, utf8proc_custom_func change) {
    utf8proc_uint8_t* result = nullptr;
    const utf8proc_ssize_t length = utf8proc_map_custom(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
        static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE), change, nullptr);
    const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(result, std::free);
    if (length == UTF8PROC_ERROR_NOMEM) throw std::bad_alloc();
    return length < 0 ? std::string(text) : std::string(reinterpret_cast<char*>(result), length);
}

}  // namespace

std::string composed(std::string_view name) {
    return is_ascii(name) ? std::string(name) : normalized(name, nullptr);
}

std::string lower_case(std::string_view name) {
    return normalized(composed(name),
                      [](utf8proc_int32_t code, void* /*data*/) { return utf8proc_tolower(code); });
}

NameIndex::NameIndex(std::span<const std::string> names) {
    for (Index i = 0; i < std::ssize(names); ++i) positions_.emplace(names[i], i);
    for (Index i = 0; i < std::ssize(names); ++i) positions_.emplace(composed(names[i]), i);
}

std::optional<Index> NameIndex::find(const std::string& name) const {
    auto found = positions_.find(name);
    if (found == positions_.end()) found = positions_.find(composed(name));
    return found == positions_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace ganglion
