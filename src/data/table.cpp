// Reads the values of a table whose form is known. Nothing is read as zero, and no row is dropped.

#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/file_format.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "data/cells.hpp"
#include "data/table_form.hpp"

namespace ganglion {
namespace {

std::string shown(const std::string& cell) {
    return "`" + (cell.size() > 40 ? cell.substr(0, 40) + "..." : cell) + "`";
}

class TableReader {
public:
    TableReader(const std::string& name, std::string_view text, const Expectation& expected,
                TableUse use, Index samples)
        : name_(name), expected_(expected), form_(name, text, expected, use, samples) {
        find_classes();
        find_decimal();
    }

    Arrays read() {
        const auto builder_for = [&](const std::vector<Index>& columns, ReadMode mode) {
            std::optional<ArrayBuilder> builder;
            const std::vector<Index> shape{form_.rows, std::ssize(columns)};
            if (!columns.empty()) builder.emplace(name_, shape, Precision::float64, mode);
            return builder;
        };
        std::optional<ArrayBuilder> inputs = builder_for(form_.inputs, expected_.input_mode());
        std::optional<ArrayBuilder> targets = builder_for(form_.targets, expected_.target_mode());
        Array::About about_inputs{form_.names_of(form_.inputs)};
        const Index comments = form_.for_each_row([&](const Record& record) {
            for (const Index column : form_.inputs)
                inputs->add(number(record, column, expected_.input_mode()));
            for (const Index column : form_.targets)
                targets->add(classes_.empty() ? number(record, column, expected_.target_mode())
                                              : class_of(record, column));
            if (form_.id >= 0) about_inputs.ids.push_back(record.cells[form_.id]);
        });
        Array::About about_targets{form_.names_of(form_.targets), class_names_};
        (inputs ? about_inputs : about_targets).note = describe(comments);
        return {inputs ? inputs->finish(std::move(about_inputs)) : nullptr,
                targets ? targets->finish(std::move(about_targets)) : nullptr};
    }

private:
    /// A single column of targets holds the names of classes if most of its cells are words, or if
    /// the known classes may be spelt as numbers.
    void find_classes() {
        const DataNames& known = expected_.names;
        if (form_.targets.size() != 1 || known.numeric_classes) return;
        const Index column = form_.targets[0];
        Index words_ahead = 0;
        form_.for_each_row([&](const Record& record) {
            const std::string& cell = record.cells[column];
            if (!is_gap(cell)) words_ahead += is_number(cell) ? -1 : 1;
        });
        if (words_ahead >= 0 || std::any_of(known.classes.begin(), known.classes.end(), is_number))
            class_names_ = known.classes;
        if (words_ahead > 0 && known.classes.empty() && expected_.role == DataRole::training)
            collect_classes(column);
        for (std::size_t i = 0; i < class_names_.size(); ++i) classes_.emplace(class_names_[i], i);
    }

    /// Lists the words of a column in sorted order.
    void collect_classes(Index column) {
        std::set<std::string> names;
        std::map<std::string, std::string> spellings;
        form_.for_each_row([&](const Record& record) {
            const std::string& cell = record.cells[column];
            if (is_gap(cell)) return;
            const std::string& first = spellings.emplace(folded(cell), cell).first->second;
            // Single letters, as in handwriting data, may be different classes in each case.
            if (first != cell && cell.size() > 1)
                form_.refuse(record, column,
                             fmt::format("has {}, and an earlier line {}; spell a class one way",
                                         shown(cell), shown(first)));
            names.insert(cell);
        });
        class_names_.assign(names.begin(), names.end());
    }

    /// The first number that is valid with only one decimal mark settles it. 1.234 and 1,234 are
    /// valid with both.
    void find_decimal() {
        if (!expected_.options.decimal.empty()) {
            decimal_ = expected_.options.decimal[0];
            return;
        }
        std::vector<Index> columns = form_.inputs;
        if (classes_.empty())
            columns.insert(columns.end(), form_.targets.begin(), form_.targets.end());
        std::optional<std::pair<Record, Index>> doubt;
        bool known = false;
        form_.for_each_row([&](const Record& record) {
            for (auto column = columns.begin(); !known && column != columns.end(); ++column) {
                const std::string& cell = record.cells[*column];
                const auto by_point = parse_number(cell, '.');
                const auto by_comma = parse_number(cell, ',');
                known = by_point.has_value() != by_comma.has_value();
                if (known) decimal_ = by_point ? '.' : ',';
                const bool usual = cell.find(',') == cell.npos && form_.delimiter != ';';
                if (!known && !doubt && by_point != by_comma && !usual)
                    doubt.emplace(record, *column);
            }
        });
        if (known || !doubt) return;
        form_.refuse(doubt->first, doubt->second,
                     fmt::format("has {}, whose mark may separate decimals or thousands; set "
                                 "data.decimal to \".\" or \",\"",
                                 shown(doubt->first.cells[doubt->second])));
    }

    /// NaN, where the mode allows gaps.
    double gap(const Record& record, Index column, ReadMode mode) const {
        if (mode.gaps) return NAN;
        const std::string& cell = record.cells[column];
        const std::string what =
            cell.empty() ? "is empty" : "is not a number, but the missing value " + shown(cell);
        form_.refuse(record, column, what + "; fill it in, or remove the row");
    }

    double number(const Record& record, Index column, ReadMode mode) const {
        const std::string& cell = record.cells[column];
        const std::optional<double> value = parse_number(cell, decimal_);
        if (!value && is_gap(cell)) return gap(record, column, mode);
        if (!value && is_number(cell))
            form_.refuse(record, column,
                         fmt::format("is not a number with the decimal mark '{}': {}", decimal_,
                                     shown(cell)));
        if (!value)
            form_.refuse(record, column,
                         fmt::format("is not a number: {}. A column that is no input belongs in "
                                     "data.label, data.id or data.ignore",
                                     shown(cell)));
        if (!std::isfinite(narrowed(*value)))
            form_.refuse(record, column, "is too large for a float32: " + shown(cell));
        return *value;
    }

    double class_of(const Record& record, Index column) const {
        const std::string& cell = record.cells[column];
        const auto found = classes_.find(cell);
        if (found != classes_.end()) return static_cast<double>(found->second);
        if (cell.empty() || (is_gap(cell) && expected_.target_mode().gaps))
            return gap(record, column, expected_.target_mode());
        if (is_gap(cell)) {
            std::set<std::string> sorted(class_names_.begin(), class_names_.end());
            sorted.insert(cell);
            std::vector<std::string> quoted;
            quoted.reserve(sorted.size());
            for (const std::string& name : sorted) quoted.push_back('"' + name + '"');
            form_.refuse(
                record, column,
                fmt::format("has a missing target, {}; fill it in, or remove the row. If it "
                            "is a class, say so with data.classes = [{}]",
                            shown(cell), abridged(quoted)));
        }
        form_.refuse(
            record, column,
            fmt::format("has the class {}, but {} has only {}{}", shown(cell),
                        expected_.names_source, abridged(class_names_), expected_.names_remedy));
    }

    std::string describe(Index comments) const {
        std::vector<std::string> parts{counted(form_.rows, "row")};
        parts.insert(parts.end(), form_.findings.begin(), form_.findings.end());
        if (comments > 0) parts.push_back(counted(comments, "comment") + " skipped");
        if (decimal_ == ',') parts.emplace_back("decimal commas");
        std::vector<std::string> names;
        for (const Index column : form_.inputs) names.push_back(form_.column_name(column));
        if (!names.empty())
            parts.push_back(counted(std::ssize(names), "input") + ": " + abridged(names));
        names.clear();
        for (const Index column : form_.targets) names.push_back(form_.column_name(column));
        if (!names.empty()) parts.push_back("targets in column " + abridged(names));
        if (!class_names_.empty())
            parts.push_back(
                fmt::format("{} classes: {}", class_names_.size(), abridged(class_names_)));
        return name_ + ": " + join(parts, "; ");
    }

    std::string name_;
    const Expectation& expected_;
    TableForm form_;
    std::vector<std::string> class_names_;  ///< empty if the targets are numbers
    std::map<std::string, Index> classes_;  ///< the position of each name
    char decimal_ = '.';
};

std::string take_text(Stream& stream) {
    // Decoding holds the text several times over. A gzipped file's size shows only once it is read.
    constexpr double copies = 7;
    require_memory_to_read(stream.name(), copies * static_cast<double>(stream.known_bytes()));
    const Bytes bytes = stream.take(std::numeric_limits<Index>::max());
    require_memory_to_read(stream.name(), (copies - 1) * static_cast<double>(bytes.size()));
    return decode_text({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

}  // namespace

Arrays read_table(Stream& stream, const Expectation& expected, TableUse use, Index samples) {
    const std::string text = take_text(stream);
    if (text.find_first_not_of(" \t\n") == text.npos) stream.refuse("is empty");
    if (text.find('\0') != text.npos) stream.refuse("is neither HDF5, NumPy, IDX nor text");
    try {
        return TableReader(stream.name(), text, expected, use, samples).read();
    } catch (const InputError&) {
        if (const auto format = foreign_text_format(text)) stream.refuse(format->refusal());
        throw;
    }
}

}  // namespace ganglion
