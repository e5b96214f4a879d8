#include "data/header.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "data/cells.hpp"

namespace ganglion {
namespace {

using Row = std::vector<double>;

/// The decimal mark is not known yet, so either is accepted. A cell with no number gives NaN.
double loose_number(const std::string& cell) {
    if (const auto number = parse_number(cell, '.')) return *number;
    return parse_number(cell, ',').value_or(NAN);
}

Row numbers_at(const Record& record, const std::vector<Index>& columns) {
    Row row;
    for (const Index column : columns) row.push_back(loose_number(record.cells[column]));
    return row;
}

bool are_whole(const Row& row) {
    return std::all_of(row.begin(), row.end(),
                       [](double each) { return each == std::floor(each); });
}

bool are_years(const Row& row) {
    return are_whole(row) && std::all_of(row.begin(), row.end(),
                                         [](double each) { return each >= 1700 && each <= 2200; });
}

bool are_ordered(const Row& row) {
    return std::is_sorted(row.begin(), row.end()) || std::is_sorted(row.rbegin(), row.rend());
}

bool are_evenly_spaced(const Row& row) {
    const double step = row[1] - row[0];
    for (std::size_t i = 2; i < row.size(); ++i) {
        if (!(std::abs(row[i] - row[i - 1] - step) <= 1e-6 * std::abs(step))) return false;
    }
    return true;
}

/// Whether each number is further from its column's other values than those are from each other.
bool are_outliers(const Row& first, const std::vector<Row>& later) {
    for (std::size_t i = 0; i < first.size(); ++i) {
        double least = INFINITY;
        double most = -INFINITY;
        for (const Row& row : later) {
            least = std::fmin(least, row[i]);
            most = std::fmax(most, row[i]);
        }
        if (std::max(first[i] - most, least - first[i]) <= most - least) return false;
    }
    return true;
}

}  // namespace

bool may_be_numeric_names(const Record& first, std::span<const Record> later,
                          const std::vector<Index>& columns) {
    std::vector<Index> numbered = columns;
    std::erase_if(numbered, [&](Index column) { return !is_number(first.cells[column]); });
    const Row names = numbers_at(first, numbered);
    if (names.size() < 2 || std::set(names.begin(), names.end()).size() < names.size())
        return false;
    std::vector<Row> rows;
    for (const Record& record : later) {
        if (!record.hashed && record.width() == first.width())
            rows.push_back(numbers_at(record, numbered));
    }
    const auto only_first = [&](bool (*property)(const Row&)) {
        return property(names) && std::none_of(rows.begin(), rows.end(), property);
    };
    if (only_first(are_years)) return true;
    if (names.size() < 3) return false;
    // A few small whole numbers are often evenly spaced by chance.
    if (only_first(are_evenly_spaced) && (names.size() >= 6 || only_first(are_whole))) return true;
    return rows.size() >= 5 && (are_ordered(names) || are_whole(names)) &&
           are_outliers(names, rows);
}

}  // namespace ganglion
