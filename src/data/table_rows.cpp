// Tells a table's rows of data from its comments and its blank lines.

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "data/cells.hpp"
#include "data/table_form.hpp"

namespace ganglion {
namespace {

/// Whether a cell is a spreadsheet's error, such as #N/A, #DIV/0! or #NAME?.
bool is_formula_error(std::string_view cell) {
    const std::size_t end = cell.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ/0", 1);
    return is_gap(cell) ||
           (end > 1 && end == cell.size() - 1 && (cell[end] == '!' || cell[end] == '?'));
}

}  // namespace

TableForm::HashedLine TableForm::kind_of(const Record& record) const {
    if (record.width() != width_ || record.open_quote) return HashedLine::comment;
    if (is_formula_error(record.cells[0])) return HashedLine::row;
    const std::string_view rest = std::string_view(record.cells[0]).substr(1);
    const bool spaced = rest.starts_with(' ') || (rest.empty() && delimiter == ' ');
    // Among numbers, #12 starts a row that has been commented out.
    if (!text_first_)
        return spaced || rest.empty() || record.numbers() == 0 || is_number(rest)
                   ? HashedLine::comment
                   : HashedLine::row;
    const auto has_word = [&](Index column) {
        return column > 0 && !is_gap(record.cells[column]) && !is_number(record.cells[column]);
    };
    if (record.numbers() == 0 && std::any_of(numeric_.begin(), numeric_.end(), has_word))
        return HashedLine::comment;
    return !spaced ? HashedLine::row : width_ == 1 ? HashedLine::comment : HashedLine::doubtful;
}

bool TableForm::is_comment(const Record& record) const {
    if (!record.hashed) return false;
    const HashedLine kind = kind_of(record);
    if (kind != HashedLine::doubtful) return kind == HashedLine::comment;
    throw InputError(fmt::format(
        "{}: line {} starts with #, but has the cells of a row. If it is a row, put its first cell "
        "in quotes; if it is a comment, remove it",
        name_, record.line));
}

Index TableForm::count_rows(bool with_empty_rows) const {
    Index count = 0;
    visit_rows(with_empty_rows, [&](const Record& /*record*/) { ++count; });
    return count;
}

void TableForm::choose_empty_rows() {
    if (use_ == TableUse::targets) {
        keeps_empty_rows_ = count_rows(false) != samples_;
    } else {
        // Rows are matched by their order to predict's answers, unless they have ids, and to the
        // targets in another file. Elsewhere an empty row has no target, and so could teach
        // nothing.
        keeps_empty_rows_ = use_ == TableUse::inputs || (expected_.role == DataRole::prediction &&
                                                         (id < 0 || expected_.allows_gaps()));
    }
}

Index TableForm::for_each_row(const std::function<void(const Record&)>& body) const {
    return visit_rows(keeps_empty_rows_, body);
}

Index TableForm::visit_rows(bool with_empty_rows,
                            const std::function<void(const Record&)>& body) const {
    if (frame_ != nullptr) {
        for (Index row = 0; row < std::ssize(frame_->front().numbers); ++row)
            body({.line = first_line_ + row, .cells = {}, .frame = frame_, .row = row});
        return 0;
    }
    std::vector<Index> empty_lines;  // since the last row that had a value
    std::size_t written = 0;         // how many of those come no later than a delimiter or a quote
    const auto give_empty_rows = [&] {
        for (const Index line : empty_lines) body({line, std::vector<std::string>(width_)});
        empty_lines.clear();
        written = 0;
    };
    Records records(text_, delimiter);
    Index comments = 0;
    for (Record record; records.next(record);) {
        if (record.line < first_line_) continue;
        if (record.empty()) {
            // Only in a table of one column is a blank line a row.
            if (with_empty_rows && (!record.blank || width_ == 1))
                empty_lines.push_back(record.line);
            if (!record.blank) written = empty_lines.size();
            continue;
        }
        while (record.width() > width_ && record.cells.back().empty()) record.cells.pop_back();
        if (is_comment(record)) {
            ++comments;
            continue;
        }
        if (record.open_quote)
            refuse(fmt::format("has a quote on line {} that is never closed", record.line));
        if (record.width() != width_) refuse_width(record);
        give_empty_rows();
        body(record);
    }
    // Empty rows at the end move no other row, so they count only where they need no refusal.
    const ReadMode mode =
        use_ == TableUse::targets ? expected_.target_mode() : expected_.input_mode();
    empty_lines.resize(mode.gaps ? written : 0);
    give_empty_rows();
    return comments;
}

double TableForm::gap(const Record& record, Index column, ReadMode mode) const {
    if (mode.gaps) return NAN;
    if (record.empty())
        throw InputError(fmt::format(
            "{}: line {} is empty, and skipping it would move the rows below it; remove it, {}",
            name_, record.line, gap_remedy));
    const std::string cell = record.cell(column);
    const std::string what =
        cell.empty() ? "is empty" : "is not a number, but the missing value " + shown_cell(cell);
    refuse(record, column, fmt::format("{}; {}", what, gap_remedy));
}

}  // namespace ganglion
