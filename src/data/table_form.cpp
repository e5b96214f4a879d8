#include "data/table_form.hpp"

#include <set>
#include <utility>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/spelling.hpp"
#include "base/text.hpp"
#include "data/categories.hpp"
#include "data/cells.hpp"
#include "data/header.hpp"

namespace ganglion {
namespace {

std::string delimiter_name(char delimiter) {
    return delimiter == '\t'  ? "tabs"
           : delimiter == ' ' ? "spaces"
                              : fmt::format("'{}'", delimiter);
}

std::string title_limit() {
    return fmt::format(
        "at most {} rows may stand above a table's header, so remove some titles or "
        "start them with #",
        most_title_rows);
}

Index count_unhashed(std::span<const Record> records) {
    return std::count_if(records.begin(), records.end(),
                         [](const Record& each) { return !each.hashed; });
}

/// The columns in which most rows have a number.
std::vector<Index> numeric_columns(std::span<const Record> records, Index width) {
    std::vector<Index> lead(width);
    for (const Record& record : records) {
        for (Index column = 0; column < width && record.width() == width && !record.hashed;
             ++column)
            lead[column] += is_number(record.cells[column]) ? 1 : -1;
    }
    std::vector<Index> columns;
    for (Index column = 0; column < width; ++column) {
        if (lead[column] > 0) columns.push_back(column);
    }
    return columns;
}

/// Whether a row's cell comes again in its column.
bool cell_recurs(const Record& first, Index column, std::span<const Record> later) {
    return std::any_of(later.begin(), later.end(), [&](const Record& record) {
        return column < record.width() && record.cells[column] == first.cells[column];
    });
}

/// Whether most cells of a row come again in their columns, as categories do and names do not.
bool recurs(const Record& first, std::span<const Record> later) {
    Index found = 0;
    for (Index column = 0; column < first.width(); ++column)
        found += cell_recurs(first, column, later) ? 1 : 0;
    return 2 * found > first.width();
}

}  // namespace

TableForm::TableForm(std::string name, std::string_view text, const Expectation& expected,
                     TableUse use, Index samples)
    : name_(std::move(name)), text_(text), expected_(expected), use_(use), samples_(samples) {
    choose_delimiter();
    const std::vector<Record> sample = Records(text_, delimiter).sample();
    width_ = usual_width(sample);
    if (width_ == 1 && use != TableUse::targets && expected.names.categories.empty() &&
        std::all_of(sample.begin(), sample.end(),
                    [](const Record& each) { return each.numbers() == 0; })) {
        refuse("is neither HDF5, NumPy, IDX nor a table of numbers" +
               (count_unhashed(sample) < sampled_rows ? "" : "; " + title_limit()));
    }
    if (width_ > 1) findings.push_back("separated by " + delimiter_name(delimiter));
    find_start(sample);
    assign_columns();
}

TableForm::TableForm(std::string name, const DataFrame& frame, const Expectation& expected,
                     TableUse use, Index samples)
    : name_(std::move(name)),
      frame_(&frame),
      expected_(expected),
      use_(use),
      samples_(samples),
      width_(std::ssize(frame)) {
    if (frame.empty()) refuse("has no samples");
    Record header{.line = 1, .cells = {}};
    for (const FrameColumn& column : frame) header.cells.push_back(column.name);
    take_header(std::move(header));
    assign_columns();
}

void TableForm::refuse(const std::string& cause) const { throw InputError(name_ + " " + cause); }

void TableForm::refuse(Index column, const std::string& cause) const {
    throw InputError(fmt::format("{}: column {} {}", name_, column_name(column), cause));
}

void TableForm::refuse(const Record& record, Index column, const std::string& cause) const {
    throw InputError(
        fmt::format("{}: line {}, column {} {}", name_, record.line, column_name(column), cause));
}

void TableForm::refuse_width(const Record& record) const {
    // If so many titles were taken for the table, this may be the real header.
    const bool like_header = record.line > most_title_rows && record.numbers() == 0;
    throw InputError(fmt::format("{}: line {} has {}, not {}{}", name_, record.line,
                                 counted(record.width(), "cell"), width_,
                                 like_header ? ". If it is the header: " + title_limit() : ""));
}

std::string TableForm::column_name(Index column) const {
    return header_.empty() || header_[column].empty() ? std::to_string(column + 1)
                                                      : "`" + header_[column] + "`";
}

std::vector<std::string> TableForm::names_of(const std::vector<Index>& columns) const {
    std::vector<std::string> names;
    for (const Index column : header_.empty() ? std::vector<Index>() : columns)
        names.push_back(header_[column]);
    return names;
}

void TableForm::choose_delimiter() {
    const std::string& given = expected_.options.delimiter;
    // Excel's own hint. Its line end stays, so that the lines keep their numbers.
    const bool hinted =
        text_.size() > 5 && folded(text_.substr(0, 4)) == "sep=" && text_[5] == '\n';
    const char hint = hinted ? text_[4] : '\0';
    if (hinted) text_.remove_prefix(5);
    first_line_ = hinted ? 2 : 1;
    delimiter = !given.empty()                          ? given[0]
                : hinted && hint != '\n' && hint != '"' ? hint
                                                        : likely_delimiter();
}

char TableForm::likely_delimiter() const {
    const auto sample_with = [&](char mark) { return Records(text_, mark).sample(); };
    const Index columns = use_ == TableUse::targets ? 1 : input_columns();
    const std::string& trained = expected_.trained.delimiter;
    if (!trained.empty() && usual_width(sample_with(trained[0])) >= std::max<Index>(columns, 2))
        return trained[0];
    const char found = find_delimiter(text_);
    if (found != ',' || columns != 1 || expected_.likely_decimal() != ",") return found;
    // A single column of numbers with decimal commas looks like two columns.
    const std::vector<Record> sample = sample_with(';');
    const auto is_one_cell = [](const Record& record) {
        const std::string& cell = record.cells[0];
        return record.hashed || cell.find(',') == cell.npos || parse_number(cell, ',');
    };
    return std::all_of(sample.begin(), sample.end(), is_one_cell) ? ';' : found;
}

Index TableForm::input_columns() const {
    if (!expected_.model) return 0;
    return expected_.model->input.size() - added_inputs(expected_.names.categories);
}

void TableForm::find_start(const std::vector<Record>& sample) {
    // The table starts at the first row with most of its cells filled, unlike a title. A header
    // that R wrote is one cell short, because the column of row names has no name.
    const auto is_full = [&](const Record& record) {
        const bool named = record.width() == width_ - 1 && width_ > 2 && record.numbers() == 0;
        return !record.hashed && (record.width() == width_ || named) &&
               (record.numbers() * 2 > record.filled() ||
                record.filled() > std::min<Index>(width_ - 1, std::max<Index>(width_ / 2, 1)));
    };
    const auto first = std::find_if(sample.begin(), sample.end(), is_full);
    for (auto record = sample.begin(); record != first; ++record) {
        if (record->open_quote && !record->hashed)
            refuse(fmt::format("has a quote on line {} that is never closed", record->line));
        if (record->hashed || record->numbers() * 2 <= record->filled() ||
            record->numbers() < std::min<Index>(2, width_ - 1))
            continue;
        refuse_width(*record);
    }
    if (count_unhashed({sample.begin(), first}) > most_title_rows)
        refuse("has too many rows before its data: " + title_limit());
    if (first == sample.end()) refuse("has no samples");
    const std::span<const Record> later(first + 1, sample.end());
    numeric_ = numeric_columns(later, width_);
    text_first_ = numeric_.empty() || numeric_[0] > 0;
    const Index top_line = std::exchange(first_line_, first->line);
    auto start = first;
    if (is_header(*first, later)) {
        take_header(*first);
    } else {
        // With no header, the first rows of data may have many gaps, or start with #.
        while (start != sample.begin() && is_like_rows(start[-1], {first, sample.end()})) --start;
        // Empty rows at the very top are rows too.
        first_line_ = start == sample.begin() ? top_line : start->line;
        if (start != sample.begin() && take_commented_header(start[-1])) --start;
    }
    if (header_.empty()) findings.emplace_back("no header");
    if (start != sample.begin())
        findings.push_back(counted(start - sample.begin(), "line") +
                           " of titles or comments skipped");
}

bool TableForm::is_like_rows(const Record& record, std::span<const Record> later) const {
    if (record.width() != width_) return false;
    if (record.hashed) {
        const bool may_start_row = text_first_ || is_gap(record.cells[0]);
        if (!may_start_row || kind_of(record) != HashedLine::row) return false;
        // A single cell shows nothing, so it must come again itself.
        if (width_ == 1) return is_gap(record.cells[0]) || cell_recurs(record, 0, later);
    }
    for (Index column = record.hashed ? 1 : 0; column < width_; ++column) {
        const std::string& cell = record.cells[column];
        const bool numeric = std::binary_search(numeric_.begin(), numeric_.end(), column);
        if (!is_gap(cell) && !(numeric ? is_number(cell) : cell_recurs(record, column, later)))
            return false;
    }
    return true;
}

/// numpy.savetxt writes the header as a comment.
bool TableForm::take_commented_header(Record header) {
    if (!header.hashed || header.numbers() > 0 || !expected_.options.header.value_or(true))
        return false;
    header.cells[0] = trimmed(std::string_view(header.cells[0]).substr(1));
    if (delimiter == ' ' && header.cells[0].empty()) header.cells.erase(header.cells.begin());
    if (header.width() != width_ || width_ == 1) return false;
    take_header(header);
    return true;
}

/// For a first row that has no number.
bool TableForm::are_words_a_header(const Record& first, std::span<const Record> later) const {
    if (!numeric_.empty()) return !is_like_rows(first, later);
    if (use_ == TableUse::targets) {
        // Either count may be that of the samples, since a blank line may be a missing target.
        const Index filled = count_rows(false);
        const Index all = count_rows(true);
        if (filled == samples_) return all == samples_ + 1 && !recurs(first, later);
        return filled == samples_ + 1 || all != samples_;
    }
    if (repeats_known_columns(first)) return true;
    if (expected_.trained.header == false) return false;
    for (const Categories& known : expected_.names.categories) {
        const NameIndex values(known.values);
        const bool is_placed = known.column < width_ && expected_.names.columns.empty();
        if (is_placed && values.find(first.cells[known.column])) return false;
    }
    return !recurs(first, later);
}

bool TableForm::is_header(const Record& first, std::span<const Record> later) const {
    if (first.width() < width_) return true;
    if (expected_.options.header) return *expected_.options.header;
    if (first.numbers() == 0) return are_words_a_header(first, later);
    if (repeats_known_columns(first)) return true;
    // A row that holds the name of the targets' column is a header.
    for (const auto* names : {&expected_.options.label, &expected_.names.labels}) {
        for (const std::string& cell : first.cells) {
            if (!names->empty() && !is_number(cell) && folded(cell) == folded(names->front()))
                return true;
        }
    }
    Index words = 0;
    Index counting = 0;
    for (const Index column : numeric_) {
        words += is_gap(first.cells[column]) || is_number(first.cells[column]) ? 0 : 1;
        counting += first.cells[column] == std::to_string(counting) ? 1 : 0;
    }
    if (2 * words > std::ssize(numeric_)) return true;
    if (expected_.trained.header == false) return false;
    if (counting >= std::max<Index>(3, std::ssize(numeric_) - 1) ||
        may_be_numeric_names(first, later, numeric_)) {
        refuse(
            fmt::format("starts with {} on line {}, which may be a sample or the names of its "
                        "columns; set {} to true or false",
                        join(std::span(first.cells).first(std::min<Index>(width_, 4))), first.line,
                        expected_.setting("header")));
    }
    return false;
}

bool TableForm::repeats_known_columns(const Record& record) const {
    const std::vector<std::string>& known = expected_.names.columns;
    std::set<std::string> cells;
    for (const std::string& cell : record.cells) cells.insert(folded(cell));
    // A single name may be among the cells of a sample by chance.
    return known.size() > (expected_.trained.header == true ? 0 : 1) &&
           std::all_of(known.begin(), known.end(),
                       [&](const std::string& name) { return cells.contains(folded(name)); });
}

void TableForm::take_header(Record header) {
    if (header.width() < width_) header.cells.insert(header.cells.begin(), "");
    header_ = std::move(header.cells);
    for (Index column = 0; column < std::ssize(header_); ++column)
        columns_by_name_[folded(header_[column])].push_back(column);
    first_line_ = header.line + 1;
    findings.push_back(fmt::format("header on line {}", header.line));
}

}  // namespace ganglion
