#pragma once

// A table that is held in memory column by column, such as a pandas DataFrame.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include <ganglion/shape.hpp>

namespace ganglion {

struct FrameColumn {
    std::string name;
    /// One for each row, with NaN for a gap. If the column has words, these are positions in them.
    std::span<const double> numbers;
    std::vector<std::string> words{};
    bool is_whole = false;  ///< its numbers are integers, and so are spelt without a point

    /// Returns nothing for a word, a gap, or a number that is not finite as a float32.
    std::optional<double> number(Index row) const;
    /// The cell as a file would spell it, for where it is a name or is shown in a message.
    std::string text(Index row) const;
};

/// All columns have the same number of rows.
using DataFrame = std::vector<FrameColumn>;

/// Trims the names and the words, and puts each on one line, as happens to the cells of a file.
/// Refuses a NUL, with the frame's `name`.
DataFrame with_plain_words(const std::string& name, DataFrame frame);

}  // namespace ganglion
