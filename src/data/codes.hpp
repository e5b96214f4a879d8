#pragma once

// Numbers that name classes or categories. Codes such as 01 and 1, or 1.10 and 1.1, differ although
// their values are equal. But 1, +1, 1.0 and 1.0e+00 are how programs print one code.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/spelling.hpp"

namespace ganglion {

struct Code {
    std::string text;  ///< equal for the spellings of one code, and for no others
    double value;

    /// Whether it is a whole number with more digits than float64 is sure to keep.
    bool is_long() const;
};

/// Returns nothing if the cell is not a number.
std::optional<Code> code_in(std::string_view cell, char decimal);

/// Collects the different words and codes in a column's cells.
class ColumnValues {
public:
    explicit ColumnValues(char decimal) : decimal_(decimal) {}

    void add(const std::string& cell);

    /// Whether the codes need their text: two have one value, or one is long.
    bool has_codes_beyond_float64() const;
    /// The names, in the order of sorted_categories(). A code is named by its value where that is
    /// enough, so a column of 01 and 02 has the categories 1 and 2.
    std::vector<std::string> as_categories() const;
    /// The same, but each code is named by its text.
    std::vector<std::string> as_classes() const;

private:
    std::vector<std::string> names(bool by_value) const;

    char decimal_;
    std::map<std::string, std::set<std::string>> words_;  ///< the spellings, by their NFC
    std::map<std::string, std::set<std::string>> codes_;  ///< the texts, by their value's name
    bool has_long_code_ = false;
};

/// Finds the cells of one column of one file among the known categories.
class CategoryIndex {
public:
    CategoryIndex(const std::vector<std::string>& known, char decimal);

    /// A code that is not known by its text is the category with its value, if there is only one.
    /// So a file may have lost its leading zeros. Returns nothing for an unknown category.
    std::optional<Index> find(const std::string& cell) const;

private:
    NameIndex names_;
    std::multimap<std::string, std::pair<Index, bool>> by_value_;  ///< the position, and is_long()
    char decimal_;
};

}  // namespace ganglion
