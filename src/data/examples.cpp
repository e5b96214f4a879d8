#include "data/examples.hpp"

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"

namespace ganglion {
namespace {

/// The rows of an array, one after another.
class JoinedRows final : public DerivedArray<JoinedRows> {
public:
    explicit JoinedRows(const SharedArray& source)
        : DerivedArray(source, {source->rows() * source->width()}, {}) {}

    template <class Value>
    void compute(Index place, Range /*columns*/, Value* out) const {
        const Index column = place % source_->width();
        source_->read(place / source_->width(), {column, column + 1}, out);
    }
};

Dataset examples_in_rows(const std::string& name, const std::shared_ptr<const Examples::List>& list,
                         const std::vector<Examples::Row>& rows, Array::About about) {
    Index longest = 0;
    for (const Examples::Row& row : rows)
        longest = std::max(longest, row.back().column + list->length(row.back().example));
    const auto array =
        std::make_shared<const Examples>(name, list, rows, longest, std::move(about));
    return {array, array};
}

Examples::List list_of(const std::string& name, const std::vector<Example>& examples) {
    if (examples.empty()) throw InputError("there are no examples");
    std::vector<float> tokens;
    std::vector<float> weights;
    std::vector<Index> starts{0};
    for (const auto& [own, own_weights] : examples) {
        const auto refuse = [&](const std::string& cause) {
            throw InputError(fmt::format("{}: example {} {}", name, starts.size() - 1, cause));
        };
        if (own.empty()) refuse("has no tokens");
        if (!own_weights.empty() && own_weights.size() != own.size())
            refuse(fmt::format("has {} but {}", counted(std::ssize(own), "token"),
                               counted(std::ssize(own_weights), "weight")));
        if (!std::all_of(own_weights.begin(), own_weights.end(),
                         [](float each) { return std::isfinite(each); }))
            refuse("has a weight that is not finite");
        tokens.insert(tokens.end(), own.begin(), own.end());
        weights.insert(weights.end(), own_weights.begin(), own_weights.end());
        weights.resize(tokens.size(), 1);
        starts.push_back(std::ssize(tokens));
    }
    return {hold(name, {starts.back()}, std::move(tokens)),
            hold(name, {starts.back()}, std::move(weights)), starts};
}

}  // namespace

Dataset::Dataset(const std::vector<Example>& examples)
    : Dataset(Examples::dataset_of("the examples", list_of("the examples", examples))) {}

Examples::Examples(const std::string& name, std::shared_ptr<const List> list,
                   const std::vector<Row>& rows, Index longest, About about)
    : Array(name, {std::ssize(rows), longest}, std::move(about)),
      list_(std::move(list)),
      row_starts_{0} {
    for (const Row& row : rows) {
        places_.insert(places_.end(), row.begin(), row.end());
        row_starts_.push_back(std::ssize(places_));
    }
}

Dataset Examples::dataset_of(const std::string& name, List list) {
    std::vector<Row> rows;
    rows.reserve(list.size());
    for (Index example = 0; example < list.size(); ++example) rows.push_back({{example, 0}});
    return examples_in_rows(name, std::make_shared<const List>(std::move(list)), rows, {});
}

Dataset Examples::in_rows(const std::vector<Row>& rows, About about) const {
    return examples_in_rows(name(), list_, rows, std::move(about));
}

std::span<const Examples::Place> Examples::places(Index row) const {
    return {places_.begin() + row_starts_[row], places_.begin() + row_starts_[row + 1]};
}

Index Examples::length(Index row) const {
    const Place last = places(row).back();
    return last.column + list_->length(last.example);
}

void Examples::read_row(Index row, ExampleRow& out) const {
    out.tokens.assign(length(row), 0);
    out.weights.assign(length(row), 0);
    out.examples.clear();
    for (const auto [example, column] : places(row)) {
        const Range stored{list_->starts[example], list_->starts[example + 1]};
        out.examples.push_back({column, column + stored.size()});
        list_->tokens->read_list(stored, &out.tokens[column]);
        if (list_->weights) {
            list_->weights->read_list(stored, &out.weights[column]);
        } else {
            std::fill_n(&out.weights[column], stored.size(), 1.0F);
        }
        out.weights[column] = 0;
    }
}

Dataset as_plain_examples(const Dataset& data) {
    Examples::List list{};
    if (const Examples* examples = examples_of(data)) {
        list = {examples->list().tokens, nullptr, examples->list().starts};
    } else {
        list.tokens = std::make_shared<JoinedRows>(data.shared_inputs());
        for (Index row = 0; row <= data.input_array().rows(); ++row)
            list.starts.push_back(row * data.features());
    }
    const Dataset all = Examples::dataset_of(data.input_array().name(), std::move(list));
    return data.with_arrays(all.shared_inputs(), all.shared_targets());
}

}  // namespace ganglion
