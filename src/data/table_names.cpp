#include "data/table_names.hpp"

#include <unordered_set>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/categories.hpp"
#include "data/cells.hpp"

namespace ganglion {

TableNames::TableNames(const TableForm& form, const Expectation& expected)
    : form_(form), expected_(expected) {
    find_classes();
    find_category_columns();
}

void TableNames::list_values(char decimal) {
    decimal_ = decimal;
    list_class_codes();
    class_index_ = NameIndex(classes_);
    list_categories();
    for (auto& entry : categories_) entry.second.index.emplace(entry.second.list.values, decimal_);
}

std::vector<Categories> TableNames::categories() const {
    std::vector<Categories> list;
    for (const Index column : form_.inputs) {
        if (has_categories(column)) list.push_back(categories_.at(column).list);
    }
    return list;
}

/// A single column of targets holds the names of classes if most of its cells are words, or if the
/// known classes may be spelt as numbers.
void TableNames::find_classes() {
    const DataNames& known = expected_.names;
    if (form_.targets.size() != 1 || known.numeric_classes) return;
    const Index column = form_.targets[0];
    Index words_ahead = 0;
    form_.for_each_row([&](const Record& record) {
        const std::string cell = record.cell(column);
        if (!is_gap(cell)) words_ahead += is_number(cell) ? -1 : 1;
    });
    if (words_ahead >= 0 || std::any_of(known.classes.begin(), known.classes.end(), is_number))
        classes_ = known.classes;
    if (words_ahead > 0 && known.classes.empty() && expected_.role == DataRole::training)
        classes_ = sorted_words(column);
}

/// Classes that are numbers are read as numbers, unless that would join or round some of them.
void TableNames::list_class_codes() {
    const std::optional<ModelInterface>& model = expected_.model;
    if (form_.targets.size() != 1 || !classes_.empty() || !model || model->output.size() == 1 ||
        model->positions > 0)
        return;
    const Index column = form_.targets[0];
    const bool is_free = expected_.role == DataRole::training && expected_.names.classes.empty();
    ColumnValues values(decimal_);
    std::unordered_set<std::string> seen;
    std::map<double, std::string> first_codes;
    form_.for_each_row([&](const Record& record) {
        const std::string cell = record.cell(column);
        if (!seen.insert(cell).second) return;
        const std::optional<Code> code = code_in(cell, decimal_);
        if (!code) return;
        values.add(cell);
        const std::string& first = first_codes.emplace(code->value, code->text).first->second;
        if (is_free || first == code->text) return;
        form_.refuse(record, column,
                     fmt::format("has {}, and an earlier line {}, but {} has only one class for "
                                 "both; spell a class one way",
                                 shown_cell(cell), shown_cell(first), expected_.names_source));
    });
    if (is_free && values.has_codes_beyond_float64()) classes_ = values.as_classes();
}

/// Refuses a word that an earlier line has in other letter cases.
void TableNames::check_spelling(const Record& record, Index column, Spellings& spellings,
                                const char* noun) const {
    const std::string word = composed(record.cell(column));
    const std::string& first = spellings.emplace(folded(word), word).first->second;
    // Single letters, as in handwriting data, may be different classes in each case.
    if (first == word || utf8_length(word) == word.size()) return;
    form_.refuse(record, column,
                 fmt::format("has {}, and an earlier line {}; spell a {} one way", shown_cell(word),
                             shown_cell(first), noun));
}

std::vector<std::string> TableNames::sorted_words(Index column) const {
    std::map<std::string, std::set<std::string>> words;
    Spellings spellings;
    form_.for_each_row([&](const Record& record) {
        const std::string cell = record.cell(column);
        if (!is_gap(cell) && words[composed(cell)].insert(cell).second)
            check_spelling(record, column, spellings, "class");
    });
    std::set<std::string> names;
    for (const auto& entry : words) names.insert(chosen_spelling(entry.second));
    return {names.begin(), names.end()};
}

/// Takes the known columns of categories, or else the listed ones and those of words.
void TableNames::find_category_columns() {
    const Index count = std::ssize(form_.inputs);
    const auto add = [&](const Categories& list, bool is_listed) {
        if (list.column < count) categories_.insert({form_.inputs[list.column], {list, is_listed}});
    };
    for (const Categories& known : expected_.names.categories) add(known, true);
    if (count == 0 || !categories_.empty() || expected_.role != DataRole::training) return;
    if (expected_.model && expected_.model->positions > 0) return;
    for (const Index position : form_.categorical_inputs()) add({position}, true);
    constexpr Index enough = 100;  // a lead that settles what a column holds
    std::vector<Index> words_ahead(count);
    form_.for_each_row([&](const Record& record) {
        for (Index i = 0; i < count; ++i) {
            if (std::abs(words_ahead[i]) >= enough) continue;
            const std::string cell = record.cell(form_.inputs[i]);
            if (!is_gap(cell)) words_ahead[i] += is_number(cell) ? -1 : 1;
        }
    });
    for (Index i = 0; i < count; ++i) {
        if (words_ahead[i] > 0) add({i}, false);
    }
}

/// Finds the values of each column whose categories are not known yet.
void TableNames::list_categories() {
    struct Found {
        ColumnValues values;
        std::unordered_set<std::string> seen{};
        Spellings spellings{};
        Index cells = 0;
    };
    std::map<Index, Found> found;
    for (const auto& [column, each] : categories_) {
        if (each.list.values.empty()) found.insert({column, {ColumnValues(decimal_)}});
    }
    if (found.empty()) return;
    form_.for_each_row([&](const Record& record) {
        for (auto& [column, each] : found) {
            const std::string cell = record.cell(column);
            if (is_gap(cell)) continue;
            ++each.cells;
            if (each.seen.insert(cell).second) each.values.add(cell);
        }
    });
    for (const auto& [column, seen] : found) {
        CategoryColumn& each = categories_.at(column);
        if (seen.cells == 0) form_.refuse(column, "has only missing values");
        each.list.values = seen.values.as_categories();
        const Index different = std::ssize(each.list.values);
        if (!each.is_listed && nearly_all_differ(different, seen.cells))
            form_.refuse(column, too_many_categories(different, seen.cells));
    }
    // Free text has been refused by now, and so is not blamed for its letter cases.
    form_.for_each_row([&](const Record& record) {
        for (auto& [column, each] : found) {
            const std::string cell = record.cell(column);
            if (each.seen.erase(cell) > 0 && !is_number(cell))
                check_spelling(record, column, each.spellings, "category");
        }
    });
}

double TableNames::category_of(const Record& record, Index column) {
    const std::string cell = record.cell(column);
    if (is_gap(cell)) return form_.gap(record, column, expected_.input_mode());
    CategoryColumn& known = categories_.at(column);
    if (const auto read = known.positions.find(cell); read != known.positions.end())
        return static_cast<double>(read->second);
    const std::optional<Index> position = known.index.value().find(cell);
    if (!position) form_.refuse(record, column, unknown_category(cell, known.list, expected_));
    if (const std::optional<Code> code = code_in(cell, decimal_)) {
        const std::string& first = known.codes.emplace(*position, code->text).first->second;
        if (first != code->text)
            form_.refuse(record, column,
                         fmt::format("has {}, and an earlier line {}, but {} has only one category "
                                     "for both; spell a category one way",
                                     shown_cell(cell), shown_cell(first), expected_.names_source));
    }
    known.positions.emplace(cell, *position);
    return static_cast<double>(*position);
}

double TableNames::class_of(const Record& record, Index column) const {
    const std::string cell = record.cell(column);
    std::optional<Index> found = class_index_.find(cell);
    if (const auto code = found ? std::nullopt : code_in(cell, decimal_))
        found = class_index_.find(code->text);
    if (found) return static_cast<double>(*found);
    if (cell.empty() || (is_gap(cell) && expected_.target_mode().gaps))
        return form_.gap(record, column, expected_.target_mode());
    if (is_gap(cell)) {
        std::set<std::string> sorted(classes_.begin(), classes_.end());
        sorted.insert(cell);
        std::vector<std::string> quoted;
        quoted.reserve(sorted.size());
        for (const std::string& name : sorted) quoted.push_back('"' + name + '"');
        form_.refuse(record, column,
                     fmt::format("has a missing target, {}; {}. If it is a class, say so with "
                                 "data.classes = [{}]",
                                 shown_cell(cell), gap_remedy, abridged(quoted)));
    }
    form_.refuse(record, column,
                 fmt::format("has the class {}, but {} has only {}{}", shown_cell(cell),
                             expected_.names_source, abridged(classes_), expected_.names_remedy));
}

}  // namespace ganglion
