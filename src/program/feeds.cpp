#include "program/feeds.hpp"

#include <cstring>
#include <numbers>

#include <algorithm>
#include "backend/step_formulas.hpp"

namespace ganglion {
namespace {

void fill_from(const NumbersFeed& /*feed*/, const StepData& step, std::span<float> out) {
    auto* const numbers =
        new (out.data()) StepNumbers{static_cast<std::uint32_t>(step.step), step.divisor};
    std::uninitialized_copy(step.updates.begin(), step.updates.end(),
                            reinterpret_cast<Update*>(numbers + 1));
}

/// Calls body(run) for the runs of features that make up a box, in order.
template <class Body>
void for_each_run(const Box& box, Shape shape, Body body) {
    const auto feature = [&](Index channel, Index row) {
        return (channel * shape.rows + row) * shape.columns + box.columns.begin;
    };
    const bool whole_rows = box.columns.size() == shape.columns;
    const Index rows = whole_rows ? box.rows.size() : 1;
    const Index channels = rows == shape.rows && whole_rows ? box.channels.size() : 1;
    for (Index channel = box.channels.begin; channel < box.channels.end; channel += channels) {
        for (Index row = box.rows.begin; row < box.rows.end; row += rows) {
            body(Range{0, channels * rows * box.columns.size()}.shifted(feature(channel, row)));
        }
    }
}

void fill_from(const InputFeed& feed, const StepData& step, std::span<float> out) {
    float* next = out.data();
    for (Index sample = feed.slots.begin; sample < feed.slots.end; ++sample) {
        for_each_run(feed.box, feed.shape, [&](Range features) {
            step.read_inputs(sample, features.shifted(feed.first_feature), next);
            next += features.size();
        });
    }
}

void fill_from(const TargetFeed& feed, const StepData& step, std::span<float> out) {
    const Index count = feed.columns.size();
    for (Index row = 0; row * count < std::ssize(out); ++row)
        std::copy_n(&step.losses[feed.loss].targets[row * feed.all_columns + feed.columns.begin],
                    count, &out[row * count]);
}

void fill_from(const WeightFeed& feed, const StepData& step, std::span<float> out) {
    std::copy_n(&step.losses[feed.loss].weights[feed.columns.begin], out.size(), out.begin());
}

/// That of a token of the microbatch.
Sequence sequence_in(const SequenceFeed& feed, const StepData& step, Index token) {
    const auto first = static_cast<std::int32_t>(token - token % feed.positions);
    if (step.sequences.empty()) return {first, static_cast<std::int32_t>(feed.positions), 0, first};
    Sequence own = step.sequences[feed.tokens.begin + token];
    own.first_token -= static_cast<std::int32_t>(feed.tokens.begin);
    own.first_key -= static_cast<std::int32_t>(feed.tokens.begin);
    return own;
}

void fill_from(const SequenceFeed& feed, const StepData& step, std::span<float> out) {
    for (Index token = 0; token < feed.tokens.size(); ++token)
        new (reinterpret_cast<Sequence*>(out.data()) + token)
            Sequence(sequence_in(feed, step, token));
}

void copy_integers(const std::vector<std::int32_t>& numbers, std::span<float> out) {
    std::memcpy(out.data(), numbers.data(), numbers.size() * sizeof(std::int32_t));
}

std::vector<std::int32_t> tokens_of(const TokenFeed& feed, const StepData& step) {
    const Index length = feed.features.size();
    if (!step.tokens.empty())
        return {step.tokens.begin() + feed.slots.begin * length,
                step.tokens.begin() + feed.slots.end * length};
    std::vector<float> tokens(feed.slots.size() * length);
    for (Index i = 0; i < feed.slots.size(); ++i)
        step.read_inputs(feed.slots.begin + i, feed.features, &tokens[i * length]);
    return {tokens.begin(), tokens.end()};
}

void fill_from(const TokenFeed& feed, const StepData& step, std::span<float> out) {
    copy_integers(tokens_of(feed, step), out);
}

/// Lists the additions that sum some columns, which are in ascending order, as the tree over all
/// columns would if the others were zeros. The total ends in the first.
void list_additions(std::span<const std::int32_t> columns, Index grain,
                    std::vector<std::int32_t>& additions) {
    const auto first_leaf = static_cast<std::uint64_t>(columns.front() / grain);
    const auto last_leaf = static_cast<std::uint64_t>(columns.back() / grain);
    if (first_leaf == last_leaf) {
        for (const std::int32_t column : columns.subspan(1))
            additions.insert(additions.end(), {columns.front(), column});
        return;
    }
    // The lowest node above both leaves has its halves on either side of this one.
    const auto middle =
        static_cast<Index>(last_leaf & ~(std::bit_floor(first_leaf ^ last_leaf) - 1));
    const auto right = std::lower_bound(columns.begin(), columns.end(), middle * grain);
    list_additions({columns.begin(), right}, grain, additions);
    list_additions({right, columns.end()}, grain, additions);
    additions.insert(additions.end(), {columns.front(), *right});
}

void fill_from(const TokenSumsFeed& feed, const StepData& step, std::span<float> out) {
    std::map<Index, std::vector<std::int32_t>> columns;
    const std::vector<std::int32_t> tokens = tokens_of(feed.of, step);
    for (std::int32_t column = 0; column < std::ssize(tokens); ++column) {
        const Index token = tokens[column];
        if (feed.rows.contains(token)) columns[token - feed.rows.begin].push_back(column);
    }
    std::vector<std::int32_t> numbers(1 + 4 * columns.size());
    std::size_t entry = 0;
    numbers[entry++] = static_cast<std::int32_t>(columns.size());
    for (const auto& [row, own] : columns) {
        numbers[entry++] = static_cast<std::int32_t>(row);
        numbers[entry++] = own.front();
        numbers[entry++] = static_cast<std::int32_t>(numbers.size());
        list_additions(own, feed.grain, numbers);
        numbers[entry++] = static_cast<std::int32_t>(numbers.size());
    }
    copy_integers(numbers, out);
}

/// Without scaling, pair f turns by base^(-2f / size) radians a position.
double turns_per_position(const Rotation& rotation, Index pair) {
    const double exponent = -2 * static_cast<double>(pair) / static_cast<double>(rotation.size);
    const double rate = math::exp(exponent * math::log(rotation.base)) / (2 * std::numbers::pi);
    const auto [factor, low, high, positions] = rotation.scaling;
    const double kept =
        std::clamp((rate * static_cast<double>(positions) - low) / (high - low), 0.0, 1.0);
    return factor == 1 ? rate : kept * rate + (1 - kept) * rate / factor;
}

/// [cosine, sine][size / 2][position], for at least this many positions.
const std::vector<std::vector<float>>& angle_table(const Rotation& rotation, Index positions) {
    thread_local std::map<Rotation, std::vector<std::vector<float>>> tables;
    std::vector<std::vector<float>>& rows = tables[rotation];
    rows.resize(rotation.size);
    const Index half = rotation.size / 2;
    for (Index pair = 0; pair < half && std::ssize(rows[pair]) < positions; ++pair) {
        const double rate = turns_per_position(rotation, pair);
        for (Index position = std::ssize(rows[pair]); position < positions; ++position) {
            const double turns = math::detail::fraction(static_cast<double>(position) * rate);
            rows[pair].push_back(static_cast<float>(math::detail::rough_cosine_of_turns(turns)));
            rows[half + pair].push_back(
                static_cast<float>(math::detail::rough_sine_of_turns(turns)));
        }
    }
    return rows;
}

void fill_from(const AngleFeed& feed, const StepData& step, std::span<float> out) {
    const Index tokens = feed.of.tokens.size();
    for (Index token = 0; token < tokens;) {
        const Sequence own = sequence_in(feed.of, step, token);
        const auto& rows = angle_table(feed.rotation, own.first_position + own.length);
        for (Index row = 0; row < std::ssize(rows); ++row)
            std::copy_n(&rows[row][own.first_position], own.length, &out[row * tokens + token]);
        token += own.length;
    }
}

}  // namespace

void StepData::add_sequence(std::span<const float> its_tokens, Index earlier,
                            std::optional<Index> first_key) {
    const Sequence own{static_cast<std::int32_t>(tokens.size()),
                       static_cast<std::int32_t>(its_tokens.size()),
                       static_cast<std::int32_t>(earlier),
                       static_cast<std::int32_t>(first_key.value_or(std::ssize(tokens)))};
    tokens.insert(tokens.end(), its_tokens.begin(), its_tokens.end());
    sequences.resize(tokens.size(), own);
}

void StepData::pad_to(Index count, Index positions) {
    constexpr std::array<float, 32> zeros{};
    while (std::ssize(tokens) < count)
        add_sequence(std::span(zeros).first(
            std::min({std::ssize(zeros), positions, count - std::ssize(tokens)})));
}

void fill(const Feed& feed, const StepData& step, std::span<float> out) {
    std::visit([&](const auto& each) { fill_from(each, step, out); }, feed);
}

}  // namespace ganglion
