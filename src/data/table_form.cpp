#include "data/table_form.hpp"

#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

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

Index count_rows(std::span<const Record> records) {
    return std::count_if(records.begin(), records.end(),
                         [](const Record& each) { return !each.hashed; });
}

bool contains(const std::vector<Index>& list, Index value) {
    return std::find(list.begin(), list.end(), value) != list.end();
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

/// Whether most cells of a row come again in their columns, as categories do and names do not.
bool recurs(const Record& first, std::span<const Record> later) {
    Index found = 0;
    for (Index column = 0; column < first.width(); ++column) {
        const auto repeats = [&](const Record& record) {
            return column < record.width() && record.cells[column] == first.cells[column];
        };
        found += std::any_of(later.begin(), later.end(), repeats) ? 1 : 0;
    }
    return 2 * found > first.width();
}

}  // namespace

TableForm::TableForm(std::string name, std::string_view text, const Expectation& expected,
                     TableUse use, Index samples)
    : name_(std::move(name)), text_(text), expected_(expected), use_(use), samples_(samples) {
    choose_delimiter();
    const std::vector<Record> sample = Records(text_, delimiter).sample();
    width_ = usual_width(sample);
    if (width_ == 1 && use != TableUse::targets &&
        std::all_of(sample.begin(), sample.end(),
                    [](const Record& each) { return each.numbers() == 0; })) {
        refuse("is neither HDF5, NumPy, IDX nor a table of numbers" +
               (count_rows(sample) < sampled_rows ? "" : "; " + title_limit()));
    }
    if (width_ > 1) findings.push_back("separated by " + delimiter_name(delimiter));
    find_start(sample);
    assign_columns();
}

void TableForm::refuse(const std::string& cause) const { throw InputError(name_ + " " + cause); }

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
    delimiter = !given.empty()                          ? given[0]
                : hinted && hint != '\n' && hint != '"' ? hint
                                                        : find_delimiter(text_);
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
    if (count_rows({sample.begin(), first}) > most_title_rows)
        refuse("has too many rows before its data: " + title_limit());
    if (first == sample.end()) refuse("has no samples");
    const std::span<const Record> later(first + 1, sample.end());
    const std::vector<Index> numeric = numeric_columns(later, width_);
    text_first_ = !numeric.empty() && numeric[0] > 0;
    first_line_ = first->line;
    Index skipped = first - sample.begin();
    if (is_header(*first, later)) {
        take_header(*first);
    } else if (skipped > 0 && first[-1].hashed && first[-1].numbers() == 0 &&
               expected_.options.header.value_or(true)) {
        // numpy.savetxt writes the header as a comment.
        Record header = first[-1];
        header.cells[0] = trimmed(std::string_view(header.cells[0]).substr(1));
        if (delimiter == ' ' && header.cells[0].empty()) header.cells.erase(header.cells.begin());
        if (header.width() == width_ && width_ > 1) take_header(header);
        skipped -= header_.empty() ? 0 : 1;
    }
    if (header_.empty()) findings.emplace_back("no header");
    if (skipped > 0)
        findings.push_back(counted(skipped, "line") + " of titles or comments skipped");
}

bool TableForm::is_header(const Record& first, std::span<const Record> later) const {
    if (first.width() < width_) return true;
    if (expected_.options.header) return *expected_.options.header;
    const std::vector<Index> numeric = numeric_columns(later, width_);
    if (numeric.empty() && use_ == TableUse::targets && first.numbers() == 0)
        return samples_ != [&] {
            Index all = 0;
            for_each_row([&](const Record&) { ++all; });
            return all;
        }();
    if (first.numbers() == 0) return !numeric.empty() || !recurs(first, later);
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
    for (const Index column : numeric) {
        words += is_gap(first.cells[column]) || is_number(first.cells[column]) ? 0 : 1;
        counting += first.cells[column] == std::to_string(counting) ? 1 : 0;
    }
    if (2 * words > std::ssize(numeric)) return true;
    if (counting >= std::max<Index>(3, std::ssize(numeric) - 1) ||
        may_be_numeric_names(first, later, numeric)) {
        refuse(
            fmt::format("starts with {} on line {}, which may be a sample or the names of its "
                        "columns; set {} to true or false",
                        join(std::span(first.cells).first(std::min<Index>(width_, 4))), first.line,
                        expected_.role == DataRole::prediction ? "--header" : "data.header"));
    }
    return false;
}

bool TableForm::repeats_known_columns(const Record& record) const {
    const std::vector<std::string>& known = expected_.names.columns;
    const std::set<std::string> cells(record.cells.begin(), record.cells.end());
    return known.size() > 1 &&
           std::all_of(known.begin(), known.end(),
                       [&](const std::string& name) { return cells.contains(name); });
}

void TableForm::take_header(Record header) {
    if (header.width() < width_) header.cells.insert(header.cells.begin(), "");
    header_ = std::move(header.cells);
    for (Index column = 0; column < std::ssize(header_); ++column)
        columns_by_name_[folded(header_[column])].push_back(column);
    first_line_ = header.line + 1;
    findings.push_back(fmt::format("header on line {}", header.line));
}

bool TableForm::is_comment(const Record& record) const {
    if (!record.hashed) return false;
    const std::string_view rest = std::string_view(record.cells[0]).substr(1);
    const bool like_row =
        record.width() == width_ && record.numbers() > 0 && !rest.empty() && rest[0] != ' ';
    // A line that looks like a row is data that starts with a cell such as #12 or #N/A, unless a
    // number follows the # in a numeric column: then the row has been commented out.
    return !like_row || (!text_first_ && is_number(rest));
}

Index TableForm::for_each_row(const std::function<void(const Record&)>& body) const {
    Records records(text_, delimiter);
    Index comments = 0;
    for (Record record; records.next(record);) {
        if (record.line < first_line_) continue;
        if (is_comment(record)) {
            ++comments;
            continue;
        }
        if (record.open_quote)
            refuse(fmt::format("has a quote on line {} that is never closed", record.line));
        while (record.width() > width_ && record.cells.back().empty()) record.cells.pop_back();
        if (record.width() != width_) refuse_width(record);
        body(record);
    }
    return comments;
}

Index TableForm::find_column(const std::string& name) const {
    std::vector<Index> found;
    if (const auto named = columns_by_name_.find(folded(name)); named != columns_by_name_.end())
        found = named->second;
    if (found.size() > 1)
        std::erase_if(found, [&](Index column) { return header_[column] != name; });
    if (found.size() > 1) refuse(fmt::format("has {} columns named `{}`", found.size(), name));
    if (!found.empty()) return found[0];
    const std::optional<double> number = parse_number(name, '.');
    const bool counts =
        header_.empty() && number && *number >= 1 && *number <= static_cast<double>(width_);
    return counts ? static_cast<Index>(*number) - 1 : -1;
}

Index TableForm::require_column(const std::string& name, const std::string& source,
                                const std::string& remedy) const {
    const Index column = find_column(name);
    if (column >= 0) return column;
    std::string hint = "its columns are " + abridged(header_);
    if (header_.empty()) hint = "it has no header, so give a column's number, from 1";
    if (const auto near = near_match(name, header_)) hint = "the nearest is `" + *near + "`";
    refuse(fmt::format("has no column `{}`, which {} names; {}{}", name, source, hint, remedy));
}

Index TableForm::input_position(const std::string& name) const {
    const auto found =
        std::find(inputs.begin(), inputs.end(), require_column(name, "data.categorical"));
    if (found == inputs.end())
        refuse(fmt::format("does not use `{}` as an input, but data.categorical names it", name));
    return found - inputs.begin();
}

std::vector<Index> TableForm::usable_columns() {
    const DataOptions& options = expected_.options;
    // Only the training table must have every column that the job names.
    const bool strict = expected_.role == DataRole::training && use_ != TableUse::targets;
    const auto column_of = [&](const std::string& name, const char* key) {
        return strict ? require_column(name, key) : find_column(name);
    };
    std::vector<Index> left_out;
    for (const std::string& name : options.ignore)
        left_out.push_back(column_of(name, "data.ignore"));
    id = options.id.empty() ? find_column("id") : column_of(options.id, "data.id");
    text_first_ = text_first_ || id == 0 || contains(left_out, 0);
    std::vector<bool> filled(width_);
    for_each_row([&](const Record& record) {
        ++rows;
        for (Index column = 0; column < width_; ++column)
            filled[column] = filled[column] || !record.cells[column].empty();
    });
    if (std::find(filled.begin(), filled.end(), true) == filled.end()) refuse("has no samples");
    if (!header_.empty() && header_[0].empty() && filled[0] && width_ > 1) {
        left_out.push_back(0);  // the row names that pandas or R wrote
        if (id < 0) id = 0;
    }
    std::vector<Index> usable;
    for (Index column = 0; column < width_; ++column) {
        const bool unnamed = header_.empty() || header_[column].empty();
        // With no header, an empty column between others is more likely a fault than a margin.
        const bool margin =
            !filled[column] && unnamed && (!header_.empty() || column == 0 || column == width_ - 1);
        if (!margin && column != id && !contains(left_out, column)) usable.push_back(column);
    }
    return usable;
}

std::vector<std::string> TableForm::label_names() const {
    const std::vector<std::string>& given = expected_.options.label;
    const std::vector<std::string>& known = expected_.names.labels;
    if (header_.empty() || known.empty()) return given;
    if (expected_.role != DataRole::training) return known;
    // A job that starts from a checkpoint may train on other targets. If they are the same ones,
    // they keep the checkpoint's order.
    const auto columns_of = [&](const std::vector<std::string>& names) {
        std::set<Index> columns;
        for (const std::string& name : names) columns.insert(find_column(name));
        return columns;
    };
    const std::set<Index> columns = columns_of(known);
    return !columns.contains(-1) && (given.empty() || columns_of(given) == columns) ? known : given;
}

void TableForm::assign_targets(const std::vector<Index>& usable) {
    const std::vector<std::string> labels = label_names();
    if (expected_.role == DataRole::prediction && use_ == TableUse::both) {
        const Index features = expected_.model ? expected_.model->input.size() -
                                                     added_inputs(expected_.names.categories)
                                               : 0;
        if (labels.empty() || header_.empty() ? std::ssize(usable) == features
                                              : find_column(labels[0]) < 0)
            return;
    }
    if (!labels.empty() && (!header_.empty() || is_number(labels[0]))) {
        for (const std::string& name : labels)
            targets.push_back(require_column(name, "data.label"));
        return;
    }
    if (!labels.empty() && use_ == TableUse::both) require_column(labels[0], "data.label");
    const auto count = static_cast<std::ptrdiff_t>(
        std::min(usable.size(), std::max<std::size_t>(labels.size(), 1)));
    targets.assign(use_ == TableUse::targets ? usable.begin() : usable.end() - count, usable.end());
    if (targets.empty()) refuse("has no column of targets");
}

void TableForm::assign_columns() {
    std::vector<Index> usable = usable_columns();
    const DataNames& known = expected_.names;
    const bool by_name = !header_.empty() && !known.columns.empty() && use_ != TableUse::targets;
    if (use_ != TableUse::inputs) assign_targets(usable);
    std::erase_if(usable, [&](Index column) { return contains(targets, column); });
    if (use_ != TableUse::targets) inputs = usable;
    if (by_name && names_of(inputs) != known.columns) {
        inputs.clear();
        for (const std::string& name : known.columns)
            inputs.push_back(require_column(name, expected_.names_source, expected_.names_remedy));
        const std::set<Index> used(inputs.begin(), inputs.end());
        std::erase_if(usable, [&](Index column) { return used.contains(column); });
        if (!usable.empty()) findings.push_back("not used: " + join(names_of(usable)));
    }
    if (inputs.empty() && use_ != TableUse::targets) refuse("has no column of inputs");
    if (id >= 0) findings.push_back("ids in column " + column_name(id));
}

}  // namespace ganglion
