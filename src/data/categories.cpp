#include "data/categories.hpp"

#include <map>
#include <numeric>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/cells.hpp"
#include "job/graph.hpp"

namespace ganglion {
namespace {

/// For each column of categories, the value that stands for each of them in an array.
using Codes = std::vector<std::vector<double>>;

class SpreadArray final : public DerivedArray<SpreadArray> {
public:
    SpreadArray(const SharedArray& source, const About& about, const Codes& codes)
        : DerivedArray(source, {source->rows(), source->width() + added_inputs(about.categories)},
                       about) {
        std::size_t next = 0;
        for (Index column = 0; column < source->width(); ++column) {
            columns_.push_back({Range{0, 1}.shifted(std::ssize(inputs_))});
            if (next == codes.size() || about.categories[next].column != column) {
                inputs_.push_back({column, {}});
                continue;
            }
            for (const double code : codes[next++]) {
                columns_.back().input_of.emplace(code, inputs_.size());
                inputs_.push_back({column, code});
            }
            columns_.back().inputs.end = std::ssize(inputs_);
        }
    }

    template <class Value>
    void compute(Index row, Range wanted, Value* out) const {
        if (wanted.empty()) return;
        const Range columns{inputs_[wanted.begin].column, inputs_[wanted.end - 1].column + 1};
        cells_.resize(columns.size());
        source_->read(row, columns, cells_.data());
        for (const auto& [column, code] : std::span(inputs_).subspan(wanted.begin, wanted.size())) {
            const double cell = cells_[column - columns.begin];
            *out++ = static_cast<Value>(!code || std::isnan(cell) ? cell : cell == *code ? 1 : 0);
        }
    }

    bool is_sparse() const override { return true; }

    void read_runs(Index row, std::vector<ValueRun>& runs) const override {
        cells_.resize(source_->width());
        source_->read(row, {0, source_->width()}, cells_.data());
        runs.clear();
        for (std::size_t column = 0; column < cells_.size(); ++column) {
            const auto& [inputs, input_of] = columns_[column];
            const double cell = cells_[column];
            if (input_of.empty() || std::isnan(cell)) {
                runs.push_back({inputs, cell});
            } else {
                runs.push_back({Range{0, 1}.shifted(input_of.at(cell)), 1});
            }
        }
    }

private:
    struct Column {
        Range inputs;
        std::map<double, Index> input_of{};  ///< for each code; empty for a column of numbers
    };
    struct Input {
        Index column;
        std::optional<double> code;  ///< none for a column of numbers
    };

    std::vector<Column> columns_;
    std::vector<Input> inputs_;
    mutable std::vector<double> cells_;
};

/// Calls body(row, code) for each value of a column that is not missing.
template <class Body>
void for_each_code(const Array& array, Index column, Body body) {
    for (Index row = 0; row < array.rows(); ++row) {
        double code = 0;
        array.read(row, {column, column + 1}, &code);
        if (!std::isnan(code)) body(row, code);
    }
}

/// The categories of the columns that `data.categorical` names by their numbers.
std::vector<Categories> listed_categories(const Array& array, const DataOptions& options) {
    std::set<Index> columns;
    for (const std::string& name : options.categorical) {
        const double number = parse_number(name, '.').value_or(0);
        if (!is_index(static_cast<float>(number - 1), array.width()))
            throw SettingError(
                "data.categorical",
                fmt::format("names `{}`, but the columns of {} have the numbers 1 to {}", name,
                            array.name(), array.width()));
        columns.insert(static_cast<Index>(number) - 1);
    }
    std::vector<Categories> list;
    for (const Index column : columns) {
        std::set<std::string> names;
        const std::string place = fmt::format("{}: column {}", array.name(), column + 1);
        for_each_code(array, column, [&](Index /*row*/, double code) {
            if (may_be_rounded(code)) throw InputError(place + " " + rounded_code(code));
            names.insert(category_name(code));
        });
        if (names.empty()) throw InputError(place + " has only missing values");
        list.push_back({column, sorted_categories(names)});
    }
    return list;
}

std::vector<double> positions_of(const Categories& categories) {
    std::vector<double> codes(categories.values.size());
    std::iota(codes.begin(), codes.end(), 0);
    return codes;
}

/// In an array, categories that are numbers stand for themselves, and words count from 0.
std::vector<double> checked_codes(const Array& array, const Categories& known,
                                  const Expectation& expected) {
    if (known.column >= array.width())
        throw InputError(fmt::format("{} has no column {}, which holds categories in {}",
                                     array.name(), known.column + 1, expected.names_source));
    std::vector<double> codes = positions_of(known);
    if (std::all_of(known.values.begin(), known.values.end(), is_number)) {
        for (std::size_t i = 0; i < codes.size(); ++i)
            codes[i] = parse_number(known.values[i], '.').value_or(0);
    }
    const std::multiset<double> valid(codes.begin(), codes.end());
    for_each_code(array, known.column, [&](Index row, double code) {
        const std::size_t matches = valid.count(code);
        if (matches == 1) return;
        const std::string name = category_name(code);
        throw InputError(fmt::format(
            "{}: sample {}, column {} {}", array.name(), row, known.column + 1,
            matches == 0
                ? unknown_category(name, known, expected)
                : fmt::format("has {}, which is the value of several categories of {}; give "
                              "the codes as text, in a table",
                              name, expected.names_source)));
    });
    return codes;
}

std::string column_title(const std::vector<std::string>& columns, Index column) {
    return column < std::ssize(columns) && !columns[column].empty() ? columns[column]
                                                                    : std::to_string(column + 1);
}

}  // namespace

std::string category_name(double code) { return fmt::format("{}", code + 0); }

std::string rounded_code(double code) {
    return fmt::format(
        "has the code {:.0f}, which has too many digits to be told from its neighbours; number the "
        "codes from 0, or give them in a table",
        code);
}

std::vector<std::string> sorted_categories(const std::set<std::string>& names) {
    std::vector<std::string> list(names.begin(), names.end());
    if (!std::all_of(list.begin(), list.end(), is_number)) return list;
    std::stable_sort(list.begin(), list.end(), [](const std::string& a, const std::string& b) {
        return parse_number(a, '.') < parse_number(b, '.');
    });
    return list;
}

std::string too_many_categories(Index different, Index cells) {
    return fmt::format(
        "has {} different words in {}, so they are not categories. A column that is no input "
        "belongs in data.label, data.id or data.ignore; to spread it all the same, list it in "
        "data.categorical",
        format_count(different), counted(cells, "row"));
}

std::string unknown_category(const std::string& name, const Categories& known,
                             const Expectation& expected) {
    return fmt::format("has the category `{}`, which was never seen in training; {} has only {}{}",
                       name, expected.names_source, abridged(known.values), expected.names_remedy);
}

Index added_inputs(const std::vector<Categories>& categories) {
    Index added = 0;
    for (const Categories& each : categories) added += std::ssize(each.values) - 1;
    return added;
}

std::vector<std::string> input_names(const DataNames& names, Index inputs) {
    std::vector<std::string> list;
    auto next = names.categories.begin();
    for (Index column = 0; std::ssize(list) < inputs; ++column) {
        const std::string title = column_title(names.columns, column);
        if (next == names.categories.end() || next->column != column) {
            list.push_back(title);
            continue;
        }
        for (const std::string& value : (next++)->values)
            list.push_back(fmt::format("{}={}", title, value));
    }
    return list;
}

SharedArray spread_categories(const SharedArray& inputs, const Expectation& expected) {
    const bool is_numbered = !inputs->about().categories.empty();
    std::vector<Categories> categories =
        is_numbered ? inputs->about().categories : expected.names.categories;
    if (categories.empty() && expected.role == DataRole::training)
        categories = listed_categories(*inputs, expected.options);
    if (categories.empty()) return inputs;
    Array::About about = inputs->about();
    about.categories = categories;
    Codes codes;
    for (const Categories& each : categories) {
        codes.push_back(is_numbered ? positions_of(each) : checked_codes(*inputs, each, expected));
        if (expected.role != DataRole::training) continue;
        about.remark(
            inputs->name(),
            fmt::format("`{}` is spread into {}: {}", column_title(about.columns, each.column),
                        counted(std::ssize(each.values), "input"), abridged(each.values)));
    }
    return std::make_shared<SpreadArray>(inputs, about, codes);
}

}  // namespace ganglion
