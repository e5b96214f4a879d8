#include <fmt/format.h>

#include "base/text.hpp"
#include "cli/commands.hpp"

namespace ganglion::cli {
namespace {

/// JSON has no NaN and no infinity, so those are written as strings.
Json number(double value) {
    return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
}

/// With enough digits to tell it from its neighbours, as a float32 if it is one.
std::string exact_text(double value) {
    return static_cast<float>(value) == value ? fmt::format("{:.9g}", value)
                                              : fmt::format("{}", value);
}

std::string text_of(const Difference& first, bool has_steps) {
    std::string text =
        "different: first at " + (has_steps ? fmt::format("step {}, ", first.step) : "") +
        (first.layer.empty() ? first.path : fmt::format("layer {}, {}", first.layer, first.tensor));
    if (!first.problem.empty()) return text + " " + first.problem;
    if (!first.index.empty()) text += format_list(first.index);
    std::vector<std::string> place;
    if (first.neuron) place.push_back(fmt::format("neuron {}", *first.neuron));
    if (first.sample) place.push_back(fmt::format("sample {} of the batch", *first.sample));
    if (first.rank) place.push_back(fmt::format("owned by rank {}", *first.rank));
    if (!place.empty()) text += "\n  " + join(place);
    text += fmt::format("\n  a = {}, b = {}", exact_text(first.a), exact_text(first.b));
    if (first.ulps) text += fmt::format(", {} apart", counted(*first.ulps, "ULP"));
    return text;
}

void add_table(const Comparison& comparison, Outcome& outcome) {
    std::vector<std::vector<std::string>> rows{{"step", "tensor", "different", "maximum", "rms"}};
    for (const TensorDifferences& tensor : comparison.tensors) {
        const bool valued = tensor.problem.empty();
        rows.push_back({std::to_string(tensor.step), tensor.path,
                        valued ? format_count(tensor.different) + " of " + format_count(tensor.size)
                               : tensor.problem,
                        valued ? fmt::format("{:.3g}", tensor.maximum) : "",
                        valued ? fmt::format("{:.3g}", tensor.rms) : ""});
        outcome.json["tensors"].push_back({{"step", tensor.step},
                                           {"path", tensor.path},
                                           {"problem", valued ? Json() : Json(tensor.problem)},
                                           {"size", tensor.size},
                                           {"different", tensor.different},
                                           {"maximum", number(tensor.maximum)},
                                           {"rms", number(tensor.rms)}});
    }
    for (std::vector<std::string>& row : rows)
        row.erase(row.begin(), row.begin() + (comparison.has_steps ? 0 : 1));
    outcome.text += format_table(rows) + "\n";
}

}  // namespace

Json json_of(const Difference& first) {
    const bool valued = first.problem.empty();
    return {{"step", first.step},
            {"layer", first.layer.empty() ? Json() : Json(first.layer)},
            {"tensor", first.tensor},
            {"path", first.path},
            {"problem", valued ? Json() : Json(first.problem)},
            {"index", first.index},
            {"sample", or_null(first.sample)},
            {"neuron", or_null(first.neuron)},
            {"rank", or_null(first.rank)},
            {"a", valued ? number(first.a) : Json()},
            {"b", valued ? number(first.b) : Json()},
            {"ulps", or_null(first.ulps)}};
}

Outcome describe(const Comparison& comparison, bool with_table) {
    const Index compared = std::ssize(comparison.tensors);
    Outcome outcome{"",
                    {{"identical", comparison.identical()},
                     {"first", comparison.first ? json_of(*comparison.first) : Json()},
                     {"compared", compared},
                     {"notes", comparison.notes},
                     {"damaged", comparison.damaged}},
                    comparison.identical() ? done : different};
    for (const std::string& note : comparison.notes) outcome.text += "note: " + note + "\n";
    if (with_table) add_table(comparison, outcome);
    if (comparison.shared_steps) outcome.json["shared_steps"] = *comparison.shared_steps;
    outcome.text += comparison.first ? text_of(*comparison.first, comparison.has_steps)
                    : comparison.shared_steps
                        ? fmt::format(
                              "the runs agree as far as both go, which is to step {}, in every "
                              "loss, in every digest that both recorded, and in any weights that "
                              "both saved at the same step",
                              *comparison.shared_steps)
                        : "identical: " + counted(compared, "tensor");
    return outcome;
}

Outcome run_diff(const Context& context, const Arguments& arguments) {
    return compare_files(context, arguments.file, arguments.other, arguments.diff);
}

Outcome compare_files(const Context& context, const Path& a, const Path& b,
                      const DiffOptions& options) {
    Comparison comparison;
    context.communicator().on_first_rank([&] { comparison = diff(a, b, options); });
    for (const std::string& tensor : comparison.damaged)
        context.say(fmt::format("warning: {} does not match its digest", tensor));
    Outcome outcome = describe(comparison, options.all);
    if (comparison.identical() && (options.atol || options.rtol))
        outcome.text += ", within the tolerance";
    return outcome;
}

}  // namespace ganglion::cli
