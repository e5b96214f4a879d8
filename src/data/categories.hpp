#pragma once

// Columns of categories, each of which becomes one input for each of its values.

#include <set>

#include "data/files.hpp"

namespace ganglion {

/// The name of a category that is a number, so that 1 and 1.0 are the same.
std::string category_name(double code);

/// Whether several whole numbers round to this one in float64.
inline bool may_be_rounded(double code) { return std::abs(code) >= 0x1p53; }

/// The end of the message about such a code in an array, whose values are read as float64.
std::string rounded_code(double code);

/// The categories of a column, sorted by value if all are numbers, and otherwise by code points.
std::vector<std::string> sorted_categories(const std::set<std::string>& names);

/// Whether so many different words in so many cells are names or free text, and not categories.
inline bool nearly_all_differ(Index different, Index cells) {
    return different >= 8 && 10 * different >= 9 * cells;
}

/// The end of the message about a column whose words nearly all differ.
std::string too_many_categories(Index different, Index cells);

/// The end of the message about a category that the model has no input for.
std::string unknown_category(const std::string& name, const Categories& known,
                             const Expectation& expected);

/// How many more inputs than columns there are.
Index added_inputs(const std::vector<Categories>& categories);

/// A name for each input after spreading, such as "island=Dream". There are `inputs` of them.
std::vector<std::string> input_names(const DataNames& names, Index inputs);

/// Spreads the columns that the array has numbered, or else those that `expected` names. In place
/// of a missing category, all of the column's inputs are missing.
SharedArray spread_categories(const SharedArray& inputs, const Expectation& expected);

}  // namespace ganglion
