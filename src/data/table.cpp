// Reads the values of a table whose form is known. Nothing is read as zero, and no row is dropped.

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/file_format.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "data/cells.hpp"
#include "data/table_names.hpp"

namespace ganglion {
namespace {

class TableReader {
public:
    TableReader(std::string name, TableForm form, const Expectation& expected)
        : name_(std::move(name)),
          expected_(expected),
          form_(std::move(form)),
          names_(form_, expected) {
        find_decimal();
        names_.list_values(decimal_);
    }

    Arrays read() {
        const auto builder_for = [&](const std::vector<Index>& columns, ReadMode mode) {
            std::optional<ArrayBuilder> builder;
            const std::vector<Index> shape{form_.rows, std::ssize(columns)};
            if (!columns.empty()) builder.emplace(name_, shape, KeptType::float64, mode);
            return builder;
        };
        std::optional<ArrayBuilder> inputs = builder_for(form_.inputs, expected_.input_mode());
        std::optional<ArrayBuilder> targets = builder_for(form_.targets, expected_.target_mode());
        Array::About about_inputs{form_.names_of(form_.inputs)};
        const Index comments = form_.for_each_row([&](const Record& record) {
            for (const Index column : form_.inputs)
                inputs->add(names_.has_categories(column)
                                ? names_.category_of(record, column)
                                : number(record, column, expected_.input_mode()));
            for (const Index column : form_.targets)
                targets->add(names_.classes().empty()
                                 ? number(record, column, expected_.target_mode())
                                 : names_.class_of(record, column));
            if (form_.id >= 0) about_inputs.ids.push_back(record.cell(form_.id));
        });
        about_inputs.categories = names_.categories();
        Array::About about_targets{form_.names_of(form_.targets), names_.classes()};
        about_inputs.decimal_commas = about_targets.decimal_commas = decimal_ == ',';
        (inputs ? about_inputs : about_targets).note = describe(comments);
        return {inputs ? inputs->finish(std::move(about_inputs)) : nullptr,
                targets ? targets->finish(std::move(about_targets)) : nullptr};
    }

private:
    /// The first number that is valid with only one decimal mark settles it. 1.234 and 1,234 are
    /// valid with both, and a table that has no others is read as the training table was.
    void find_decimal() {
        const std::string given = expected_.likely_decimal();
        if (!given.empty()) decimal_ = given[0];
        if (!expected_.options.decimal.empty()) return;
        std::vector<Index> columns = form_.inputs;
        std::erase_if(columns, [&](Index column) { return names_.has_categories(column); });
        if (names_.classes().empty())
            columns.insert(columns.end(), form_.targets.begin(), form_.targets.end());
        std::optional<std::pair<Record, Index>> doubt;
        bool known = false;
        form_.for_each_row([&](const Record& record) {
            for (auto column = columns.begin(); !known && column != columns.end(); ++column) {
                const std::string cell = record.cell(*column);
                const auto by_point = parse_number(cell, '.');
                const auto by_comma = parse_number(cell, ',');
                known = by_point.has_value() != by_comma.has_value();
                if (known) decimal_ = by_point ? '.' : ',';
                if (!known && !doubt && by_point != by_comma && is_doubtful(cell, given))
                    doubt.emplace(record, *column);
            }
        });
        if (known || !doubt) return;
        form_.refuse(doubt->first, doubt->second,
                     fmt::format("has {}, whose mark may separate decimals or thousands; set "
                                 "{} to \".\" or \",\"",
                                 shown_cell(doubt->first.cell(doubt->second)),
                                 expected_.setting("decimal")));
    }

    /// For a number that is valid with both marks. `trained` is the training table's mark.
    bool is_doubtful(const std::string& cell, const std::string& trained) const {
        const bool has_point = cell.find(',') == cell.npos;
        if (trained.empty()) return !has_point || form_.delimiter == ';';
        // Programs that put commas between the cells nearly always write decimal points.
        return trained == "," && has_point && form_.delimiter == ',' &&
               expected_.trained.delimiter != ",";
    }

    double number(const Record& record, Index column, ReadMode mode) const {
        if (const std::optional<double> held = record.held_number(column)) return *held;
        const std::string cell = record.cell(column);
        const std::optional<double> value = parse_number(cell, decimal_);
        if (!value && is_gap(cell)) return form_.gap(record, column, mode);
        if (!value && is_number(cell))
            form_.refuse(record, column,
                         fmt::format("is not a number with the decimal mark '{}': {}", decimal_,
                                     shown_cell(cell)));
        if (!value)
            form_.refuse(
                record, column,
                fmt::format(
                    "is not a number: {}. A column that is no input belongs in "
                    "data.label, data.id or data.ignore, and one of codes in data.categorical",
                    shown_cell(cell)));
        if (!std::isfinite(narrowed(*value)))
            form_.refuse(record, column, "is too large for a float32: " + shown_cell(cell));
        return *value;
    }

    std::string describe(Index comments) const {
        std::vector<std::string> parts{counted(form_.rows, "row")};
        parts.insert(parts.end(), form_.findings.begin(), form_.findings.end());
        if (comments > 0) parts.push_back(counted(comments, "comment") + " skipped");
        if (decimal_ == ',') parts.emplace_back("decimal commas");
        std::vector<std::string> names;
        for (const Index column : form_.inputs) names.push_back(form_.column_name(column));
        if (!names.empty())
            parts.push_back(
                counted(std::ssize(names), names_.categories().empty() ? "input" : "input column") +
                ": " + abridged(names));
        names.clear();
        for (const Index column : form_.targets) names.push_back(form_.column_name(column));
        if (!names.empty()) parts.push_back("targets in column " + abridged(names));
        if (const std::vector<std::string>& classes = names_.classes(); !classes.empty())
            parts.push_back(fmt::format("{} classes: {}", classes.size(), abridged(classes)));
        return name_ + ": " + join(parts, "; ");
    }

    std::string name_;
    const Expectation& expected_;
    TableForm form_;
    TableNames names_;
    char decimal_ = '.';
};

std::string take_text(Stream& stream, const Expectation& expected) {
    // Decoding holds the text several times over. A gzipped file's size shows only once it is read.
    constexpr double copies = 7;
    require_memory_to_read(stream.name(), copies * static_cast<double>(stream.known_bytes()));
    const Bytes bytes = stream.take(std::numeric_limits<Index>::max());
    require_memory_to_read(stream.name(), (copies - 1) * static_cast<double>(bytes.size()));
    return decode_text(
        chars_of(bytes), expected.options.encoding, stream.name(),
        expected.encoding_remedy() + ". What is neither HDF5, NumPy nor IDX is read as text");
}

}  // namespace

Arrays read_table(Stream& stream, const Expectation& expected, TableUse use, Index samples) {
    const std::string text = take_text(stream, expected);
    if (text.find_first_not_of(" \t\n") == text.npos) stream.refuse("is empty");
    if (const auto format = json_format(text)) stream.refuse(format->refusal());
    const auto refuse_other_formats = [&] {
        if (const auto format = foreign_text_format(text)) stream.refuse(format->refusal());
    };
    Arrays arrays;
    try {
        arrays = TableReader(stream.name(), {stream.name(), text, expected, use, samples}, expected)
                     .read();
    } catch (const InputError&) {
        refuse_other_formats();
        throw;
    }
    // The words of ARFF or LIBSVM would pass for categories.
    if (arrays.inputs && !arrays.inputs->about().categories.empty() &&
        expected.options.delimiter.empty())
        refuse_other_formats();
    return arrays;
}

Arrays read_frame(const std::string& name, const DataFrame& frame, Expectation expected,
                  TableUse use, Index samples) {
    expected.options.decimal = ".";
    if (use == TableUse::targets) {
        expected.options.id.clear();
        expected.options.ignore.clear();
    }
    const DataFrame plain = with_plain_words(name, frame);
    return TableReader(name, {name, plain, expected, use, samples}, expected).read();
}

}  // namespace ganglion
