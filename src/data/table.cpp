// Reads the values of a table whose form is known. Nothing is read as zero, and no row is dropped.

#include <cmath>
#include <map>
#include <set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/file_format.hpp"
#include "base/text.hpp"
#include "base/text_file.hpp"
#include "data/categories.hpp"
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
        find_category_columns();
        find_decimal();
        list_categories();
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
                inputs->add(categories_.contains(column)
                                ? category_of(record, column)
                                : number(record, column, expected_.input_mode()));
            for (const Index column : form_.targets)
                targets->add(classes_.empty() ? number(record, column, expected_.target_mode())
                                              : class_of(record, column));
            if (form_.id >= 0) about_inputs.ids.push_back(record.cells[form_.id]);
        });
        for (const Index column : form_.inputs) {
            if (categories_.contains(column))
                about_inputs.categories.push_back(categories_.at(column).list);
        }
        Array::About about_targets{form_.names_of(form_.targets), class_names_};
        (inputs ? about_inputs : about_targets).note = describe(comments);
        return {inputs ? inputs->finish(std::move(about_inputs)) : nullptr,
                targets ? targets->finish(std::move(about_targets)) : nullptr};
    }

private:
    struct CategoryColumn {
        Categories list;
        bool is_listed = false;  ///< in data.categorical
        std::map<std::string, Index> positions{};
    };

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
            class_names_ = sorted_words(column);
        for (std::size_t i = 0; i < class_names_.size(); ++i) classes_.emplace(class_names_[i], i);
    }

    /// Refuses a word that an earlier line has in other letter cases.
    void check_spelling(const Record& record, Index column,
                        std::map<std::string, std::string>& spellings, const char* noun) const {
        const std::string& cell = record.cells[column];
        const std::string& first = spellings.emplace(folded(cell), cell).first->second;
        // Single letters, as in handwriting data, may be different classes in each case.
        if (first == cell || cell.size() <= 1) return;
        form_.refuse(record, column,
                     fmt::format("has {}, and an earlier line {}; spell a {} one way", shown(cell),
                                 shown(first), noun));
    }

    std::vector<std::string> sorted_words(Index column) const {
        std::set<std::string> names;
        std::map<std::string, std::string> spellings;
        form_.for_each_row([&](const Record& record) {
            if (is_gap(record.cells[column])) return;
            check_spelling(record, column, spellings, "class");
            names.insert(record.cells[column]);
        });
        return {names.begin(), names.end()};
    }

    /// Takes the known columns of categories, or else the listed ones and those of words.
    void find_category_columns() {
        const Index count = std::ssize(form_.inputs);
        const auto add = [&](const Categories& list, bool is_listed) {
            if (list.column < count)
                categories_.insert({form_.inputs[list.column], {list, is_listed}});
        };
        for (const Categories& known : expected_.names.categories) add(known, true);
        if (count == 0 || !categories_.empty() || expected_.role != DataRole::training) return;
        if (expected_.model && expected_.model->positions > 0) return;
        for (const std::string& name : expected_.options.categorical)
            add({form_.input_position(name)}, true);
        constexpr Index enough = 100;  // a lead that settles what a column holds
        std::vector<Index> words_ahead(count);
        form_.for_each_row([&](const Record& record) {
            for (Index i = 0; i < count; ++i) {
                const std::string& cell = record.cells[form_.inputs[i]];
                if (std::abs(words_ahead[i]) < enough && !is_gap(cell))
                    words_ahead[i] += is_number(cell) ? -1 : 1;
            }
        });
        for (Index i = 0; i < count; ++i) {
            if (words_ahead[i] > 0) add({i}, false);
        }
    }

    std::string category_in(std::string cell) const {
        if (const auto code = parse_number(cell, decimal_)) return category_name(*code);
        std::replace(cell.begin(), cell.end(), '\n', ' ');
        return cell;
    }

    /// Finds the values of each column whose categories are not known yet.
    void list_categories() {
        struct Found {
            std::set<std::string> names;
            std::map<std::string, std::string> spellings;
            Index cells = 0;
        };
        std::map<Index, Found> found;
        for (const auto& [column, each] : categories_) {
            if (each.list.values.empty()) found[column] = {};
        }
        const auto for_each_cell = [&](const auto& body) {
            if (found.empty()) return;
            form_.for_each_row([&](const Record& record) {
                for (auto& entry : found) {
                    if (!is_gap(record.cells[entry.first])) body(record, entry.first, entry.second);
                }
            });
        };
        for_each_cell([&](const Record& record, Index column, Found& seen) {
            seen.names.insert(category_in(record.cells[column]));
            ++seen.cells;
        });
        for (const auto& [column, seen] : found) {
            const std::string place =
                fmt::format("{}: column {} ", name_, form_.column_name(column));
            CategoryColumn& each = categories_.at(column);
            if (seen.cells == 0) throw InputError(place + "has only missing values");
            if (!each.is_listed && nearly_all_differ(std::ssize(seen.names), seen.cells))
                throw InputError(place + too_many_categories(std::ssize(seen.names), seen.cells));
            each.list.values = sorted_categories(seen.names);
        }
        for_each_cell([&](const Record& record, Index column, Found& seen) {
            if (!is_number(record.cells[column]))
                check_spelling(record, column, seen.spellings, "category");
        });
        for (auto& [column, each] : categories_) {
            for (const std::string& name : each.list.values)
                each.positions.emplace(name, each.positions.size());
        }
    }

    double category_of(const Record& record, Index column) const {
        const std::string& cell = record.cells[column];
        if (is_gap(cell)) return gap(record, column, expected_.input_mode());
        const CategoryColumn& known = categories_.at(column);
        const auto found = known.positions.find(category_in(cell));
        if (found == known.positions.end())
            form_.refuse(record, column, unknown_category(cell, known.list, expected_));
        return static_cast<double>(found->second);
    }

    /// The first number that is valid with only one decimal mark settles it. 1.234 and 1,234 are
    /// valid with both.
    void find_decimal() {
        if (!expected_.options.decimal.empty()) {
            decimal_ = expected_.options.decimal[0];
            return;
        }
        std::vector<Index> columns = form_.inputs;
        std::erase_if(columns, [&](Index column) { return categories_.contains(column); });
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
        form_.refuse(record, column, fmt::format("{}; {}", what, gap_remedy));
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
            form_.refuse(
                record, column,
                fmt::format(
                    "is not a number: {}. A column that is no input belongs in "
                    "data.label, data.id or data.ignore, and one of codes in data.categorical",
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
            form_.refuse(record, column,
                         fmt::format("has a missing target, {}; {}. If it "
                                     "is a class, say so with data.classes = [{}]",
                                     shown(cell), gap_remedy, abridged(quoted)));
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
            parts.push_back(
                counted(std::ssize(names), categories_.empty() ? "input" : "input column") + ": " +
                abridged(names));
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
    std::vector<std::string> class_names_;        ///< empty if the targets are numbers
    std::map<std::string, Index> classes_;        ///< the position of each name
    std::map<Index, CategoryColumn> categories_;  ///< by their columns in the file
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
    const auto refuse_other_formats = [&] {
        if (const auto format = foreign_text_format(text)) stream.refuse(format->refusal());
    };
    Arrays arrays;
    try {
        arrays = TableReader(stream.name(), text, expected, use, samples).read();
    } catch (const InputError&) {
        refuse_other_formats();
        throw;
    }
    // The words of JSON or LIBSVM would pass for categories.
    if (arrays.inputs && !arrays.inputs->about().categories.empty() &&
        expected.options.delimiter.empty())
        refuse_other_formats();
    return arrays;
}

}  // namespace ganglion
