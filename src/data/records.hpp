#pragma once

// Cuts delimited text into rows and cells.

#include <string>
#include <string_view>
#include <vector>

#include "data/frame.hpp"

namespace ganglion {

/// A row of a text or of a frame. A frame's row has no `cells`, so that its numbers stay numbers.
struct Record {
    Index line = 0;
    std::vector<std::string> cells;  ///< trimmed, and without their quotes
    bool hashed = false;             ///< the line starts with #
    bool open_quote = false;         ///< a quote was never closed
    bool blank = false;              ///< the line has not even a delimiter or a quote
    const DataFrame* frame = nullptr;
    Index row = 0;  ///< in the frame

    std::string cell(Index column) const {
        return frame != nullptr ? (*frame)[column].text(row) : cells[column];
    }
    /// Returns nothing unless the cell is a usable number that needs no parsing.
    std::optional<double> held_number(Index column) const {
        return frame != nullptr ? (*frame)[column].number(row) : std::nullopt;
    }

    Index width() const { return std::ssize(cells); }
    Index filled() const;   ///< the cells that are not empty
    Index numbers() const;  ///< the cells that hold a number
    bool empty() const { return frame == nullptr && !open_quote && filled() == 0; }
};

/// The most rows of titles that may stand above a table's header. Comments do not count.
constexpr Index most_title_rows = 299;
/// How many rows show a table's form: the titles, the header, and some rows of data.
constexpr Index sampled_rows = 600;

/// Reads a text's records in order.
class Records {
public:
    /// A space as the delimiter stands for any run of spaces and tabs.
    Records(std::string_view text, char delimiter) : rest_(text), delimiter_(delimiter) {}

    bool next(Record& record);
    /// The next `sampled_rows` records that are not empty, or fewer if they are very wide. They are
    /// not consumed.
    std::vector<Record> sample() const;

private:
    void read_record(Record& record);
    void read_quoted(std::string& cell, Record& record);
    void skip_spaces();

    std::string_view rest_;
    char delimiter_;
    Index line_ = 1;
};

/// The width that most rows with a number have; a tie goes to the greater.
Index usual_width(const std::vector<Record>& sample);

/// The delimiter that finds the most numbers in rows of one width.
char find_delimiter(std::string_view text);

}  // namespace ganglion
