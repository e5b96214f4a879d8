#pragma once

#include <span>

#include "data/records.hpp"

namespace ganglion {

/// Whether the numbers in a table's first row look more like the names of columns, such as years or
/// wavelengths, than like a sample. `columns` are those in which the later rows hold numbers.
bool may_be_numeric_names(const Record& first, std::span<const Record> later,
                          const std::vector<Index>& columns);

}  // namespace ganglion
