#include "program/feeds.hpp"

#include <cstring>
#include <numbers>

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
            step.read_inputs(sample, features, next);
            next += features.size();
        });
    }
}

void fill_from(const TargetFeed& feed, const StepData& step, std::span<float> out) {
    const Index count = feed.columns.size();
    for (Index row = 0; row * count < std::ssize(out); ++row)
        std::copy_n(&step.targets[row * feed.all_columns + feed.columns.begin], count,
                    &out[row * count]);
}

void copy_integers(const std::vector<std::int32_t>& numbers, std::span<float> out) {
    std::memcpy(out.data(), numbers.data(), numbers.size() * sizeof(std::int32_t));
}

void fill_from(const TokenFeed& feed, const StepData& step, std::span<float> out) {
    copy_integers({step.tokens.begin() + feed.tokens.begin, step.tokens.begin() + feed.tokens.end},
                  out);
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
    for (std::int32_t column = 0; column < feed.tokens.size(); ++column) {
        const auto token = static_cast<Index>(step.tokens[feed.tokens.begin + column]);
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

/// Pair f turns by base^(-2f / size) radians a position.
std::vector<float> rotary_angles(double base, Index size, Range positions) {
    const Index count = size / 2 * positions.size();
    std::vector<float> angles(2 * count);
    for (Index pair = 0, i = 0; pair < size / 2; ++pair) {
        const double exponent = -2 * static_cast<double>(pair) / static_cast<double>(size);
        const double rate = math::exp(exponent * math::log(base)) / (2 * std::numbers::pi);
        for (Index position = positions.begin; position < positions.end; ++position, ++i) {
            const double turns = math::detail::fraction(static_cast<double>(position) * rate);
            angles[i] = static_cast<float>(math::detail::rough_cosine_of_turns(turns));
            angles[count + i] = static_cast<float>(math::detail::rough_sine_of_turns(turns));
        }
    }
    return angles;
}

void fill_from(const AngleFeed& feed, const StepData& step, std::span<float> out) {
    // Every training step asks for the same angles.
    thread_local std::map<std::pair<double, Index>, std::pair<Range, std::vector<float>>> cache;
    auto& [held, angles] = cache[{feed.base, feed.size}];
    const Range positions = Range{0, feed.positions}.shifted(step.first_position());
    if (std::exchange(held, positions) != positions)
        angles = rotary_angles(feed.base, feed.size, positions);
    std::copy_n(angles.begin(), out.size(), out.begin());
}

}  // namespace

void fill(const Feed& feed, const StepData& step, std::span<float> out) {
    std::visit([&](const auto& each) { fill_from(each, step, out); }, feed);
}

}  // namespace ganglion
