// Fills rows with examples, by "best fit decreasing": each example, from the longest down, goes
// into the row that has the least room to spare for it.

#include <map>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "data/examples.hpp"
#include "job/graph.hpp"

namespace ganglion {

Dataset Dataset::packed(const Model& model) const {
    const Examples* examples = examples_of(*this);
    if (examples == nullptr)
        throw SettingError(
            "data.pack",
            fmt::format("needs a file of examples, with /tokens and /starts, and {} is none",
                        inputs_->name()));
    if (!has_next_tokens(*this))
        throw SettingError("data.pack",
                           "is for learning the next token, and not for examples with labels");
    const Examples::List& list = examples->list();
    std::vector<Index> order;
    for (Index sample = 0; sample < size(); ++sample) {
        for (const Examples::Place& place : examples->places(row(sample)))
            order.push_back(place.example);
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return list.length(a) > list.length(b); });

    // A GPU loads bfloat16 fastest from multiples of 16 bytes.
    const Index alignment = model.precision == Precision::bfloat16 ? 8 : 1;
    const Index positions = model.input.size();
    std::vector<Examples::Row> rows;
    std::multimap<Index, std::size_t> by_room;
    Index tokens = 0;
    for (const Index example : order) {
        const Index length = list.length(example);
        auto best = by_room.lower_bound(length);
        if (best == by_room.end()) {
            best = by_room.emplace(positions, rows.size());
            rows.emplace_back();
        }
        const auto [room, number] = *best;
        by_room.erase(best);
        rows[number].push_back({example, positions - room});
        by_room.emplace(room - round_up(length, alignment), number);
        tokens += length;
    }
    Array::About about{.is_packed = true};
    about.remark(
        examples->name(),
        fmt::format("{} are packed into {} of {}, which they fill to {}%",
                    counted(std::ssize(order), "example"), counted(std::ssize(rows), "row"),
                    counted(positions, "position"), 100 * tokens / (std::ssize(rows) * positions)));
    return examples->in_rows(rows, std::move(about));
}

}  // namespace ganglion
