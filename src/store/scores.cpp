#include "store/scores.hpp"

#include <cmath>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <sstream>

namespace ganglion {
namespace {

std::optional<double> value_in(const Score& score, Monitor monitor) {
    switch (monitor) {
        case Monitor::accuracy: return score.accuracy;
        case Monitor::precision: return score.macro_precision;
        case Monitor::recall: return score.macro_recall;
        case Monitor::f1: return score.macro_f1;
        case Monitor::iou: return score.mean_iou;
        case Monitor::perplexity: return score.perplexity;
        case Monitor::mae: return score.mae;
        case Monitor::rmse: return score.rmse;
        case Monitor::r2: return score.r2;
        case Monitor::loss: break;
    }
    return score.loss;
}

bool lower_is_better(Monitor monitor) {
    return monitor == Monitor::loss || monitor == Monitor::perplexity || monitor == Monitor::mae ||
           monitor == Monitor::rmse;
}

/// Reads a tensor that must have this many axes.
template <class Value>
std::pair<std::vector<Index>, std::vector<Value>> read_table(const InputFile& file,
                                                             const std::string& path,
                                                             std::size_t axes) {
    const StoredTensor tensor = file.tensor(path);
    if (tensor.shape().size() != axes) throw InputError(tensor.name() + " has the wrong shape");
    return {tensor.shape(), tensor.read_all<Value>()};
}

}  // namespace

void Scores::add(Index at_step, const Score& score, Monitor monitor) {
    step.push_back(at_step);
    loss.push_back(score.loss);
    accuracy.push_back(score.accuracy.value_or(std::nan("")));
    if (has_own_list(monitor)) monitored.push_back(value_in(score, monitor).value_or(std::nan("")));
    latest = score;
}

void Scores::remove_last() {
    step.pop_back();
    loss.pop_back();
    accuracy.pop_back();
    if (!monitored.empty()) monitored.pop_back();
    latest.reset();
}

const std::vector<double>& Scores::values(Monitor monitor) const {
    return has_own_list(monitor) ? monitored : monitor == Monitor::loss ? loss : accuracy;
}

std::optional<std::size_t> Scores::best(Monitor monitor, std::size_t count) const {
    const std::vector<double>& list = values(monitor);
    const double sign = lower_is_better(monitor) ? 1 : -1;
    std::optional<std::size_t> found;
    for (std::size_t i = 0; i < count; ++i) {
        if (!std::isnan(list[i]) && (!found || sign * list[i] < sign * list[*found])) found = i;
    }
    return found;
}

void store_score(Contents& contents, const Communicator& ranks, const std::string& group,
                 const Score& score) {
    contents.add(ranks, group + "/loss", {}, std::vector{score.loss});
    contents.add(ranks, group + "/samples", {}, std::vector{score.samples});
    contents.add(ranks, group + "/count", {}, std::vector{score.count});
    for_each_number(score, [&](const char* name, const std::optional<double>& number) {
        if (number) contents.add(ranks, group + "/" + name, {}, std::vector{*number});
    });
    for_each_class_list(score, [&](const char* name, const std::vector<double>& list) {
        if (!list.empty()) contents.add(ranks, group + "/" + name, list);
    });
    std::vector<Index> counts;
    for (const std::vector<Index>& row : score.confusion)
        counts.insert(counts.end(), row.begin(), row.end());
    if (const Index classes = std::ssize(score.confusion))
        contents.add(ranks, group + "/confusion", {classes, classes}, counts);
    std::string names;
    for (const Score& output : score.outputs) {
        names += output.name + "\n";
        store_score(contents, ranks, group + "/outputs/" + output.name, output);
    }
    if (!names.empty()) contents.add(ranks, group + "/output_names", names);
}

std::optional<Score> read_score(const InputFile& file, const std::string& group) {
    if (!file.has(group)) return {};
    const auto has = [&](const char* name) { return file.has(group + "/" + name); };
    Score score{read_table<double>(file, group + "/loss", 0).second.at(0)};
    score.samples = read_table<Index>(file, group + "/samples", 0).second.at(0);
    score.count = read_table<Index>(file, group + "/count", 0).second.at(0);
    for_each_number(score, [&](const char* name, std::optional<double>& number) {
        if (has(name)) number = read_table<double>(file, group + "/" + name, 0).second.at(0);
    });
    for_each_class_list(score, [&](const char* name, std::vector<double>& list) {
        if (has(name)) list = read_table<double>(file, group + "/" + name, 1).second;
    });
    if (has("confusion")) {
        const auto [shape, counts] = read_table<Index>(file, group + "/confusion", 2);
        for (auto row = counts.begin(); row != counts.end(); row += shape[1])
            score.confusion.emplace_back(row, row + shape[1]);
    }
    std::istringstream names(has("output_names") ? file.text(group + "/output_names") : "");
    for (std::string name; std::getline(names, name);) {
        score.outputs.push_back(
            read_score(file, fmt::format("{}/outputs/{}", group, name)).value_or(Score{}));
        score.outputs.back().name = name;
    }
    return score;
}

}  // namespace ganglion
