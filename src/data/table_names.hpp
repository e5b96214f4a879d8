#pragma once

#include <unordered_map>

#include "data/codes.hpp"
#include "data/table_form.hpp"

namespace ganglion {

/// The columns of a table whose cells are names: its classes and its categories.
class TableNames {
public:
    /// Finds which columns those are. The arguments must outlive this object.
    TableNames(const TableForm& form, const Expectation& expected);

    /// Finds the names that are not known yet. Codes need the decimal mark, which only the other
    /// columns can show, so this is a second step.
    void list_values(char decimal);

    /// Empty if the targets are numbers.
    const std::vector<std::string>& classes() const { return classes_; }
    /// In the order of the inputs.
    std::vector<Categories> categories() const;
    bool has_categories(Index column) const { return categories_.contains(column); }

    /// The position of a row's class, or of its category. A gap that is allowed gives NaN.
    double class_of(const Record& record, Index column) const;
    double category_of(const Record& record, Index column);

private:
    struct CategoryColumn {
        Categories list;
        bool is_listed = false;  ///< in data.categorical
        std::optional<CategoryIndex> index{};
        std::unordered_map<std::string, Index> positions{};  ///< of the cells that have been read
        std::map<Index, std::string> codes{};  ///< the first code that was read as each position
    };
    /// The first spelling of each word, by its folded form.
    using Spellings = std::map<std::string, std::string>;

    void find_classes();
    void find_category_columns();
    void list_class_codes();
    void list_categories();
    std::vector<std::string> sorted_words(Index column) const;
    void check_spelling(const Record& record, Index column, Spellings& spellings,
                        const char* noun) const;

    const TableForm& form_;
    const Expectation& expected_;
    char decimal_ = '.';
    std::vector<std::string> classes_;
    NameIndex class_index_;
    std::map<Index, CategoryColumn> categories_;  ///< by their columns in the file
};

}  // namespace ganglion
