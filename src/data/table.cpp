// Reads the values of a table whose form is known. Nothing is read as zero, and no row is dropped.

#include <cmath>
#include <map>

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/text_file.hpp"
#include "data/cells.hpp"
#include "data/table_form.hpp"
#include "machine/machine.hpp"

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
        std::vector<float> inputs;
        std::vector<float> targets;
        Array::About about_inputs{form_.names_of(form_.inputs)};
        Index rows = 0;
        const Index comments = form_.for_each_row([&](const Record& record) {
            ++rows;
            for (const Index column : form_.inputs) inputs.push_back(number(record, column));
            for (const Index column : form_.targets)
                targets.push_back(classes_.empty() ? number(record, column)
                                                   : class_of(record, column));
            if (form_.id >= 0) about_inputs.ids.push_back(record.cells[form_.id]);
        });
        Array::About about_targets{form_.names_of(form_.targets),
                                   std::vector<std::string>(classes_.size())};
        for (const auto& [name, number] : classes_) about_targets.classes[number] = name;
        (inputs.empty() ? about_targets : about_inputs).note =
            describe(rows, comments, about_targets.classes);
        Arrays arrays;
        if (!inputs.empty())
            arrays.inputs = hold(name_, {rows, std::ssize(form_.inputs)}, std::move(inputs),
                                 std::move(about_inputs));
        if (!targets.empty())
            arrays.targets = hold(name_, {rows, std::ssize(form_.targets)}, std::move(targets),
                                  std::move(about_targets));
        return arrays;
    }

private:
    /// One column of targets holds names if most of its cells are no numbers. They count in sorted
    /// order.
    void find_classes() {
        if (form_.targets.size() != 1) return;
        for (const std::string& name : expected_.names.classes)
            classes_.emplace(name, std::ssize(classes_));
        if (!expected_.is_first) return;
        const Index column = form_.targets[0];
        Index lead = 0;
        form_.for_each_row([&](const Record& record) {
            const std::string& cell = record.cells[column];
            if (!cell.empty()) lead += is_number(cell) ? -1 : 1;
        });
        if (lead <= 0) return;
        std::map<std::string, std::string> spellings;
        form_.for_each_row([&](const Record& record) {
            const std::string& cell = record.cells[column];
            if (cell.empty()) form_.refuse(record, column, "is empty");
            const std::string& first = spellings.emplace(folded(cell), cell).first->second;
            // Single letters, as in handwriting, differ by their case.
            if (first != cell && cell.size() > 1)
                form_.refuse(record, column,
                             fmt::format("has {}, and an earlier line {}; spell a class one way",
                                         shown(cell), shown(first)));
            classes_[cell];
        });
        Index next = 0;
        for (auto& entry : classes_) entry.second = next++;
    }

    /// From the first number that reads only one way. 1.234 and 1,234 read both.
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
                     fmt::format("has {}, whose mark may part decimals or thousands; set "
                                 "data.decimal to \".\" or \",\"",
                                 shown(doubt->first.cells[doubt->second])));
    }

    float number(const Record& record, Index column) const {
        const std::string& cell = record.cells[column];
        if (cell.empty()) form_.refuse(record, column, "is empty");
        const std::optional<double> value = parse_number(cell, decimal_);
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
        return narrowed(*value);
    }

    float class_of(const Record& record, Index column) const {
        const std::string& cell = record.cells[column];
        if (cell.empty()) form_.refuse(record, column, "is empty");
        const auto found = classes_.find(cell);
        if (found != classes_.end()) return static_cast<float>(found->second);
        form_.refuse(
            record, column,
            fmt::format("has the class {}, which the training data has not; the nearest is {}",
                        shown(cell), shown(nearest(cell.substr(0, 100), expected_.names.classes))));
    }

    std::string describe(Index rows, Index comments,
                         const std::vector<std::string>& classes) const {
        std::vector<std::string> parts{counted(rows, "row")};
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
        if (!classes.empty())
            parts.push_back(fmt::format("{} classes: {}", classes.size(), abridged(classes)));
        return name_ + ": " + join(parts, "; ");
    }

    std::string name_;
    const Expectation& expected_;
    TableForm form_;
    std::map<std::string, Index> classes_;
    char decimal_ = '.';
};

}  // namespace

Arrays read_table(Stream& stream, const Expectation& expected, TableUse use, Index samples) {
    std::string text;
    {
        const Bytes bytes = stream.take(std::numeric_limits<Index>::max());
        // Decoding holds the text several times over.
        const auto size = static_cast<double>(bytes.size());
        if (size > 1e6 && 6 * size > available_memory())
            stream.refuse(
                "is too large a table for this node's memory; store it as HDF5, which is streamed");
        text = decode_text({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
    }
    if (text.find_first_not_of(" \t\n") == text.npos) stream.refuse("is empty");
    if (text.find('\0') != text.npos) stream.refuse("is neither HDF5, NumPy, IDX nor text");
    return TableReader(stream.name(), text, expected, use, samples).read();
}

}  // namespace ganglion
