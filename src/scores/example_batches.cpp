#include "scores/example_batches.hpp"

#include <bit>

namespace ganglion {
namespace {

bool is_target(const ExampleRow& row, std::size_t column, const ModelInterface& model) {
    return row.weights[column] != 0 && !model.ignores(row.tokens[column]);
}

}  // namespace

Index padded_length(const Dataset& data, std::span<const Index> samples, Index most) {
    Index longest = 1;
    for (const Index sample : samples)
        longest = std::max(longest, examples_of(data)->length(data.row(sample)));
    const auto step = static_cast<Index>(std::bit_floor(static_cast<std::uint64_t>(longest)) / 16);
    return std::min(round_up(longest, std::max<Index>(step, 8)), most);
}

void load_examples(const Dataset& data, std::span<const Index> samples, Index positions,
                   StepData& step) {
    ExampleRow row;
    for (Index slot = 0; slot < std::ssize(samples); ++slot) {
        const Index first = slot * positions;
        examples_of(data)->read_row(data.row(samples[slot]), row);
        for (const Range example : row.examples) {
            step.pad_to(first + example.begin, positions);
            step.add_sequence(std::span(row.tokens).subspan(example.begin, example.size()));
        }
        step.pad_to(first + positions, positions);
    }
}

LossData next_tokens(const Dataset& data, std::span<const Index> samples, Index positions,
                     const ModelInterface& model) {
    LossData loss{std::vector<float>(samples.size() * positions, -1),
                  std::vector<float>(samples.size() * positions)};
    ExampleRow row;
    for (Index slot = 0; slot < std::ssize(samples); ++slot) {
        examples_of(data)->read_row(data.row(samples[slot]), row);
        for (std::size_t column = 1; column < row.tokens.size(); ++column) {
            if (!is_target(row, column, model)) continue;
            loss.targets[slot * positions + column - 1] = row.tokens[column];
            loss.weights[slot * positions + column - 1] = row.weights[column];
        }
    }
    return loss;
}

Index target_count(const Dataset& data, std::span<const Index> samples,
                   const ModelInterface& model) {
    Index count = 0;
    ExampleRow row;
    for (const Index sample : samples) {
        examples_of(data)->read_row(data.row(sample), row);
        for (std::size_t column = 0; column < row.tokens.size(); ++column)
            count += is_target(row, column, model) ? 1 : 0;
    }
    return count;
}

Index token_count(const Dataset& data, std::span<const Index> samples) {
    const Examples* examples = examples_of(data);
    if (examples == nullptr) return std::ssize(samples) * data.features();
    Index count = 0;
    for (const Index sample : samples) {
        for (const Examples::Place& place : examples->places(data.row(sample)))
            count += examples->list().length(place.example);
    }
    return count;
}

}  // namespace ganglion
