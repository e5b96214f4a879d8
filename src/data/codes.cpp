#include "data/codes.hpp"

#include <algorithm>

#include "data/categories.hpp"
#include "data/cells.hpp"

namespace ganglion {
namespace {

bool are_digits(std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == text.npos;
}

/// The digits that tell a code from others of its value, or nothing if only its value counts.
std::string telling_digits(std::string_view number, char decimal) {
    const std::size_t mark = number.find_first_of(std::string{decimal, 'e', 'E'});
    std::string whole(number.substr(0, mark));
    if (!are_digits(whole)) return "";
    if (mark == number.npos) return whole;
    const std::string rest(number.substr(mark + 1));
    // A program prints an exponent with its sign, so 2E10 is a code.
    if (number[mark] != decimal) return are_digits(rest) ? std::string(number) : "";
    if (rest.find_first_not_of('0') == rest.npos) return whole;
    return are_digits(rest) ? whole + "." + rest : "";
}

}  // namespace

bool Code::is_long() const {
    return may_be_rounded(value) && are_digits(std::string_view(text).substr(value < 0 ? 1 : 0));
}

std::optional<Code> code_in(std::string_view cell, char decimal) {
    const std::optional<double> value = parse_number(cell, decimal);
    if (!value) return {};
    if (cell[0] == '-' || cell[0] == '+') cell.remove_prefix(1);
    const std::string digits = telling_digits(cell, decimal);
    return Code{digits.empty() ? category_name(*value) : (*value < 0 ? "-" : "") + digits, *value};
}

void ColumnValues::add(const std::string& cell) {
    if (const std::optional<Code> code = code_in(cell, decimal_)) {
        codes_[category_name(code->value)].insert(code->text);
        has_long_code_ = has_long_code_ || code->is_long();
    } else {
        words_[composed(cell)].insert(cell);
    }
}

bool ColumnValues::has_codes_beyond_float64() const {
    return has_long_code_ || std::any_of(codes_.begin(), codes_.end(),
                                         [](const auto& each) { return each.second.size() > 1; });
}

std::vector<std::string> ColumnValues::as_categories() const { return names(true); }

std::vector<std::string> ColumnValues::as_classes() const { return names(false); }

std::vector<std::string> ColumnValues::names(bool by_value) const {
    std::set<std::string> keys;
    for (const auto& entry : words_) keys.insert(chosen_spelling(entry.second));
    for (const auto& entry : codes_) keys.insert(entry.first);
    std::vector<std::string> list;
    for (const std::string& key : sorted_categories(keys)) {
        const auto found = codes_.find(key);
        if (found == codes_.end()) {
            list.push_back(key);
            continue;
        }
        const std::set<std::string>& texts = found->second;
        const std::optional<Code> code = code_in(*texts.begin(), '.');
        if (by_value && texts.size() == 1 && !(code && code->is_long())) {
            list.push_back(key);
        } else {
            list.insert(list.end(), texts.begin(), texts.end());
        }
    }
    return list;
}

CategoryIndex::CategoryIndex(const std::vector<std::string>& known, char decimal)
    : names_(known), decimal_(decimal) {
    for (Index i = 0; i < std::ssize(known); ++i) {
        const std::optional<Code> code = code_in(known[i], '.');
        by_value_.insert(
            {code ? category_name(code->value) : known[i], {i, code && code->is_long()}});
    }
}

std::optional<Index> CategoryIndex::find(const std::string& cell) const {
    const std::optional<Code> code = code_in(cell, decimal_);
    const std::optional<Index> named = names_.find(code ? code->text : cell);
    if (named || !code) return named;
    const auto [first, end] = by_value_.equal_range(category_name(code->value));
    if (first == end || std::next(first) != end) return {};
    const auto [position, is_long] = first->second;
    return is_long && code->is_long() ? std::nullopt : std::optional(position);
}

}  // namespace ganglion
