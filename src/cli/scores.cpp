#include "cli/scores.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "store/scores.hpp"

namespace ganglion::cli {

void add_scores(Json& json, const std::string& prefix, const Score& score) {
    json[prefix + "loss"] = score.loss;
    json[prefix + "accuracy"] = nullptr;
    for_each_number(score, [&](const char* name, const std::optional<double>& number) {
        if (number) json[prefix + name] = *number;
    });
    if (!score.confusion.empty()) json[prefix + "confusion"] = score.confusion;
    for_each_class_list(score, [&](const char* name, const std::vector<double>& list) {
        if (!list.empty()) json[prefix + name] = list;
    });
    for (const Score& output : score.outputs)
        add_scores(json[prefix + "outputs"][output.name], "", output);
}

std::string class_table(const Score& score, const std::vector<std::string>& classes) {
    constexpr std::size_t most_classes = 20;
    const std::size_t count = score.confusion.size();
    if (count == 0 || count > most_classes) return "";
    const auto name = [&](std::size_t number) {
        return number < classes.size() ? classes[number] : std::to_string(number);
    };
    std::vector<std::vector<std::string>> rows{{"true \\ predicted"}};
    for (std::size_t truth = 0; truth < count; ++truth) {
        rows[0].push_back(name(truth));
        rows.push_back({name(truth)});
        for (const Index samples : score.confusion[truth])
            rows.back().push_back(format_count(samples));
    }
    for_each_class_list(score, [&](const char* title, const std::vector<double>& list) {
        if (!list.empty()) rows[0].emplace_back(title);
        for (std::size_t truth = 0; truth < list.size(); ++truth)
            rows[truth + 1].push_back(fmt::format("{:.4f}", list[truth]));
    });
    return "\n\n" + format_table(rows);
}

}  // namespace ganglion::cli
