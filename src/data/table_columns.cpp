// Finds what each column of a table is for.

#include <set>

#include <fmt/format.h>

#include "base/spelling.hpp"
#include "base/text.hpp"
#include "data/cells.hpp"
#include "data/table_form.hpp"

namespace ganglion {

Index TableForm::find_column(const std::string& name) const {
    std::vector<Index> found;
    if (const auto named = columns_by_name_.find(folded(name)); named != columns_by_name_.end())
        found = named->second;
    if (found.size() > 1)
        std::erase_if(found, [&](Index each) { return composed(header_[each]) != composed(name); });
    const auto is_exact = [&](Index column) { return header_[column] == name; };
    if (std::any_of(found.begin(), found.end(), is_exact))
        std::erase_if(found, std::not_fn(is_exact));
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

std::vector<Index> TableForm::categorical_inputs() const {
    std::vector<Index> position_of(width_, -1);
    for (Index i = 0; i < std::ssize(inputs); ++i) position_of[inputs[i]] = i;
    std::vector<Index> positions;
    for (const std::string& name : expected_.options.categorical) {
        positions.push_back(position_of[require_column(name, "data.categorical")]);
        if (positions.back() < 0)
            refuse(
                fmt::format("does not use `{}` as an input, but data.categorical names it", name));
    }
    return positions;
}

std::vector<Index> TableForm::usable_columns() {
    const DataOptions& options = expected_.options;
    // Only the training table must have every column that the job names.
    const bool strict = expected_.role == DataRole::training && use_ != TableUse::targets;
    const auto column_of = [&](const std::string& name, const char* key) {
        return strict ? require_column(name, key) : find_column(name);
    };
    std::set<Index> left_out;
    for (const std::string& name : options.ignore) left_out.insert(column_of(name, "data.ignore"));
    id = options.id.empty() ? find_column("id") : column_of(options.id, "data.id");
    text_first_ = text_first_ || id == 0 || left_out.contains(0);
    for (const std::string& name : options.categorical)
        text_first_ = text_first_ || find_column(name) == 0;
    choose_empty_rows();
    std::vector<bool> filled(width_);
    for_each_row([&](const Record& record) {
        ++rows;
        for (Index column = 0; column < width_; ++column)
            filled[column] = filled[column] || !record.cell(column).empty();
    });
    if (std::find(filled.begin(), filled.end(), true) == filled.end()) refuse("has no samples");
    if (!header_.empty() && header_[0].empty() && filled[0] && width_ > 1) {
        left_out.insert(0);  // the row names that pandas or R wrote
        if (id < 0) id = 0;
    }
    std::vector<Index> usable;
    for (Index column = 0; column < width_; ++column) {
        const bool unnamed = header_.empty() || header_[column].empty();
        // With no header, an empty column between others is more likely a fault than a margin.
        const bool margin =
            !filled[column] && unnamed && (!header_.empty() || column == 0 || column == width_ - 1);
        if (!margin && column != id && !left_out.contains(column)) usable.push_back(column);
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
        if (labels.empty() || header_.empty() ? std::ssize(usable) == input_columns()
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
    const std::set<Index> of_targets(targets.begin(), targets.end());
    std::erase_if(usable, [&](Index column) { return of_targets.contains(column); });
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
