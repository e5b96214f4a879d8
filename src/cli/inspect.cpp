#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "cli/commands.hpp"
#include "compare/tensors.hpp"
#include "partition/split.hpp"
#include "store/run_folder.hpp"
#include "store/stored_file.hpp"

namespace ganglion::cli {
namespace {

void add_header(const StoredFile& file, Outcome& outcome) {
    const Index ranks = file.integer_attribute("/run", "ranks").value_or(0);
    const Index threads = file.integer_attribute("/run", "threads").value_or(0);
    const std::string backend = file.text_attribute("/run", "backend").value_or("");
    outcome.json = {{"format", file.format},
                    {"format_version", file.version},
                    {"arithmetic_version", file.arithmetic},
                    {"step", file.step},
                    {"ranks", ranks},
                    {"threads", threads},
                    {"backend", backend}};
    outcome.text = fmt::format(
        "{}: {} of step {}, format {}, arithmetic {}\nwritten by {} x {}, {} back end ({})\n",
        file.path().string(), file.format, file.step, file.version, file.arithmetic,
        counted(ranks, "rank"), counted(threads, "thread"), backend,
        file.text_attribute("/run", "target").value_or(""));
}

void add_tensors(const StoredFile& file, const std::vector<std::string>& paths,
                 const std::vector<std::string>& damaged, Outcome& outcome) {
    std::vector<std::vector<std::string>> rows{{"tensor", "shape", "digest", ""}};
    const std::set<std::string> failing(damaged.begin(), damaged.end());
    for (const std::string& path : paths) {
        const StoredTensor tensor = file.tensor(path);
        const bool whole = !failing.contains(path);
        const std::string digest =
            tensor.digest() ? format_digest(tensor.digest().value_or(0)) : "none";
        outcome.json["tensors"].push_back(
            {{"path", path}, {"shape", tensor.shape()}, {"digest", digest}, {"sound", whole}});
        if (!whole || !path.starts_with("/run/"))
            rows.push_back({path, format_list(tensor.shape()), digest, whole ? "" : "DAMAGED"});
    }
    outcome.text += format_table(rows) + "\n";
}

void add_run_digest(const StoredFile& file, const Graph& model, Outcome& outcome) {
    std::vector<Digest> digests;
    for (const GraphNode& layer : model.layers) {
        for (const ParameterSpec& parameter : layer.parameters) {
            const std::string path = layer_path(layer, parameter.name);
            if (const auto digest = file.digest_attribute(path, "digest"))
                digests.push_back(*digest);
        }
    }
    const std::string digest = format_digest(digest_of<Digest>(digests));
    outcome.json["digest"] = digest;
    outcome.text += "digest " + digest + "\n";
}

template <class Value>
void add_values(const std::string& name, const std::vector<Value>& values, Outcome& outcome) {
    constexpr std::size_t shown = 12;
    outcome.json["neuron"][name] = values;
    outcome.text +=
        fmt::format("  {}: {}{}\n", name,
                    fmt::join(std::span(values).first(std::min(shown, values.size())), " "),
                    values.size() > shown ? fmt::format(" ... ({} in all)", values.size()) : "");
}

void add_neuron(const StoredFile& file, const Graph& model, const std::vector<std::string>& paths,
                const std::string& wanted, Outcome& outcome) {
    const std::size_t colon = wanted.rfind(':');
    const Index index =
        colon == wanted.npos ? -1 : parse_index(wanted.substr(colon + 1)).value_or(-1);
    if (index < 0) throw InputError("--neuron takes LAYER:INDEX, not " + wanted);
    const GraphNode& layer = model.layers[model.find(wanted.substr(0, colon))];
    if (index >= layer.output.channels) {
        throw InputError(fmt::format("layer {} has neurons 0 to {}, and no neuron {}", layer.name,
                                     layer.output.channels - 1, index));
    }
    const int owner =
        Split{file.tensor("/run/owners/" + layer.name).read_all<Index>()}.owner(index);
    outcome.json["neuron"] = {{"layer", layer.name}, {"index", index}, {"owner", owner}};
    outcome.text += fmt::format("neuron {}, owned by rank {}\n", wanted, owner);
    const std::vector<Index> inputs = layer.type->inputs_of(layer, index);
    const bool sees_all_channels = layer.output.image && std::ssize(inputs) == layer.input.channels;
    if (layer.fan_in > 0 && !sees_all_channels) add_values("inputs", inputs, outcome);
    for (const std::string& path : paths) {
        const TensorName name(path);
        const StoredTensor tensor = file.tensor(path);
        const bool is_tied = layer.weights.tied_to &&
                             name.layer == model.layers[*layer.weights.tied_to].name &&
                             name.tensor.starts_with("weight");
        if ((name.layer != layer.name && !is_tied) || tensor.element() != Element::float32)
            continue;
        Slab slab = rows_of(tensor.shape(), {0, tensor.rows()});
        const std::size_t axis = !name.tensor.starts_with("activation") ? 0
                                 : layer.positions > 0                  ? 2
                                                                        : 1;
        slab.start.at(axis) = index;
        slab.count.at(axis) = 1;
        if (layer.weights.transposed_groups && name.tensor.starts_with("weight")) {
            const Range rows = layer.weights_of(index).rows;
            std::tie(slab.start[0], slab.count[0]) = std::pair(rows.begin, rows.size());
            std::tie(slab.start.at(1), slab.count.at(1)) = std::pair(index % slab.count.at(1), 1);
        }
        std::vector<float> values(slab.size());
        tensor.read(slab, Element::float32, values.data());
        if (name.tensor.starts_with("window_")) values.resize(inputs.size());
        add_values(name.tensor, values, outcome);
    }
}

Outcome inspect(const Path& path, const std::vector<std::string>& damaged,
                const std::string& neuron) {
    const StoredFile file(path);
    Outcome outcome;
    add_header(file, outcome);
    std::vector<std::string> paths = file.tensors();
    std::optional<Graph> model;
    if (std::find(damaged.begin(), damaged.end(), "/job") == damaged.end()) {
        sort_by_computation(paths, file.layer_names());
        outcome.json["job"] = file.text("/job");
        try {
            model = resolve(file.job().model, 1);
        } catch (const InputError& error) {
            // It may have a type of layer that only the program that wrote it knows.
            if (!neuron.empty()) throw;
            outcome.text += fmt::format("its job cannot be run here: {}\n", error.what());
        }
    }
    add_tensors(file, paths, damaged, outcome);
    if (model && file.is_checkpoint()) add_run_digest(file, *model, outcome);
    if (model && !neuron.empty()) add_neuron(file, *model, paths, neuron, outcome);
    outcome.json["sound"] = damaged.empty();
    outcome.json["damaged"] = damaged;
    outcome.text += damaged.empty() ? "every tensor matches its digest" : "the file is damaged";
    outcome.status = damaged.empty() ? done : bad_input;
    return outcome;
}

}  // namespace

Outcome run_inspect(const Context& context, const Arguments& arguments) {
    const Communicator& ranks = context.communicator();
    Path path;
    ranks.agree([&] { path = StoredFile(checkpoint_in(arguments.file)).path(); });
    const std::vector<std::string> damaged = damaged_tensors(ranks, path);
    Outcome outcome;
    ranks.on_first_rank([&] {
        outcome = inspect(path, damaged, arguments.neuron);
        if (!damaged.empty())
            fmt::print(stderr, "error: {} fails its digest\n",
                       printable(path.string() + ":" + abridged(damaged)));
    });
    return outcome;
}

}  // namespace ganglion::cli
