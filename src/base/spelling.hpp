#pragma once

// Unicode spells é as one code point (NFC), or as e and a combining accent (NFD). The two look the
// same, and so they are one name. A name keeps its file's spelling, which decides its place in a
// sorted list, and only comparisons use NFC.

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include <ganglion/shape.hpp>

namespace ganglion {

/// A name in NFC. Bytes that are not UTF-8 come back as they are.
std::string composed(std::string_view name);

/// The same, with the letters of every alphabet in lower case.
std::string lower_case(std::string_view name);

/// The spelling that stands for all the `spellings` of one name: the only one, or else NFC.
inline std::string chosen_spelling(const std::set<std::string>& spellings) {
    return spellings.size() == 1 ? *spellings.begin() : composed(*spellings.begin());
}

/// A name that the list has in two spellings, if there is one.
inline std::optional<std::string> name_spelt_twice(std::span<const std::string> names) {
    std::map<std::string, std::string_view> first;
    for (const std::string& name : names) {
        if (first.emplace(composed(name), name).first->second != name) return name;
    }
    return {};
}

/// Finds a name's position in a list, in whichever way its accents are spelt.
class NameIndex {
public:
    NameIndex() = default;
    explicit NameIndex(std::span<const std::string> names);

    /// The very spelling wins, since a checkpoint may have a class for each spelling.
    std::optional<Index> find(const std::string& name) const;

private:
    std::map<std::string, Index> positions_;
};

}  // namespace ganglion
