#include "store/weights.hpp"

#include <fmt/format.h>
#include <ganglion/network.hpp>

#include <set>
#include "base/text.hpp"
#include "job/fine_tuning.hpp"
#include "job/validate.hpp"
#include "store/frozen.hpp"
#include "store/stored_file.hpp"

namespace ganglion {
namespace {

void crop_rows(const StoredTensor& full, const GhostWindows& windows, const Parameter& parameter) {
    std::vector<float> row(windows.inputs);
    parameter.write(parameter.values(), [&](Range rows, std::span<float> values) {
        for (Index neuron = rows.begin; neuron < rows.end; ++neuron) {
            full.read(rows_of(full.shape(), {neuron, neuron + 1}), Element::float32, row.data());
            float* out = &values[(neuron - rows.begin) * parameter.width()];
            for (const Range run : windows.window(windows.block_of(neuron)))
                out = std::copy_n(&row[run.begin], run.size(), out);
        }
    });
}

/// Checks what the file has for a parameter, and returns the work of reading it.
std::function<void()> find_source(const InputFile& file, const GraphNode& layer,
                                  const Parameter& parameter) {
    const std::string path = layer_path(layer, parameter.name());
    if (parameter.name() == "window_weight") {
        const GhostWindows windows = GhostWindows::of(layer);
        const std::string inputs = layer_path(layer, "inputs");
        if (!file.has(path)) {
            return [&parameter, windows,
                    full = shaped_tensor(file, layer_path(layer, "weight"),
                                         {windows.neurons, windows.inputs})] {
                crop_rows(full, windows, parameter);
            };
        }
        if (file.has(inputs) && file.tensor(inputs).read_all<Index>() != window_table(windows))
            throw InputError(fmt::format("{}:{} has other windows", file.path().string(), path));
    }
    return [&parameter, tensor = shaped_tensor(file, path, parameter.shape())] {
        read_rows(tensor, parameter);
    };
}

/// Names the formats in which other tools keep weights, and says how to convert them.
InputFile open_weights(const Path& path) {
    const std::string remedy =
        "; train.init needs HDF5 with /layers/NAME/weight, as [outputs, inputs], and "
        "/layers/NAME/bias. Write those with h5py, or with from_torch from the Python tools";
    const bool hdf5 = is_hdf5(path);
    try {
        InputFile file(path);
        const bool keras = file.has("/model_weights") || file.has("/vars") ||
                           file.text_attribute("/", "keras_version").has_value();
        if (!keras) return file;
    } catch (const InputError& error) {
        throw InputError(error.what() + (hdf5 ? "" : remedy));
    }
    throw InputError(path.string() + " holds Keras weights, whose kernels are transposed" + remedy);
}

/// Without its adapters, a checkpoint's weights would be those from before its training.
void refuse_lost_adapters(const InputFile& file, const Graph& graph,
                          const std::vector<std::string>& skip) {
    if (!is_stored_file(file.path())) return;
    const StoredFile stored(file.path());
    if (stored.text("/job").find("\nlora = {") == std::string::npos) return;
    const std::vector<std::string> list = graph.layer_names();
    const std::set<std::string> own(list.begin(), list.end());
    for (const std::string& name : stored.layer_names()) {
        const std::string base = adapted_name(name);
        if (own.contains(name) || !own.contains(base) ||
            std::find(skip.begin(), skip.end(), base) != skip.end())
            continue;
        throw InputError(fmt::format(
            "{} has an adapter on layer {}, which this job would lose. Give the job that run's "
            "model.lora, or merge the adapters with ganglion-export and import the result",
            file.path().string(), base));
    }
}

}  // namespace

std::optional<Digest> weights_digest(const Communicator& ranks, const Path& file) {
    if (file.empty()) return {};
    std::vector<Digest> digests;
    try {
        ranks.agree([&] {
            const InputFile input(file);
            for (const std::string& path : input.tensors()) {
                if (!path.starts_with("/layers/")) continue;
                const StoredTensor tensor = input.tensor(path);
                if (tensor.element() != Element::float32 && tensor.element() != Element::float64)
                    continue;
                const Range rows = even_part(tensor.rows(), ranks.size(), ranks.rank());
                const std::optional<Digest> stored = tensor.digest();
                digests.push_back(!stored ? tensor.compute_digest(pieces_of(tensor.shape(), rows))
                                  : ranks.rank() == 0 ? *stored
                                                      : 0);
            }
        });
    } catch (const InputError&) {
        return {};
    }
    ranks.sum(digests);
    return digest_of<Digest>(digests);
}

std::vector<Index> window_table(const GhostWindows& windows) {
    std::vector<Index> table;
    for (Index block = 0; block < windows.blocks; ++block) {
        for (const Index input : indices_of(windows.window(block))) table.push_back(input);
        table.resize((block + 1) * windows.widest(), -1);
    }
    return table;
}

std::vector<Index> block_starts(const GhostWindows& windows) {
    std::vector<Index> starts;
    for (Index block = 0; block <= windows.blocks; ++block)
        starts.push_back(windows.neurons_of(block).begin);
    return starts;
}

StoredTensor shaped_tensor(const InputFile& file, const std::string& path,
                           const std::vector<Index>& shape) {
    StoredTensor tensor = file.tensor(path);
    if (tensor.element() == Element::text || tensor.element() == Element::other)
        throw InputError(tensor.name() + " does not hold numbers");
    if (tensor.shape() != shape) {
        throw InputError(fmt::format("{} has the shape {}, but the model needs {}", tensor.name(),
                                     format_list(tensor.shape()), format_list(shape)));
    }
    tensor.require_stored({0, "row"});
    return tensor;
}

void read_rows(const StoredTensor& tensor, const Parameter& parameter,
               std::optional<float*> shard) {
    const auto give = [&](Range rows, std::span<float> values) {
        tensor.read(slab_of(parameter, rows), Element::float32, values.data());
    };
    if (shard) return parameter.write_shard(*shard, give);
    parameter.write(parameter.values(), give);
}

void load_weights(Network& network, const Path& file, const std::vector<std::string>& skip) {
    Engine& engine = network.engine();
    const InitOptions init{engine.origin().seed, file, skip};
    std::vector<std::function<void()>> readers;
    std::string pretrained;
    // Nothing is overwritten until every rank has found every tensor.
    engine.ranks().agree([&] {
        validate(init, engine.graph());
        const InputFile input = open_weights(file);
        refuse_lost_adapters(input, engine.graph(), skip);
        pretrained = pretrained_in(input);
        for (const Parameter& parameter : engine.parameters()) {
            const GraphNode& layer = *parameter.layer;
            if (std::find(skip.begin(), skip.end(), layer.name) != skip.end()) continue;
            if (layer.is_adapter && !input.has("/layers/" + layer.name)) continue;
            try {
                readers.push_back(find_source(input, layer, parameter));
            } catch (const InputError& error) {
                throw InputError(fmt::format("{}; to start {} afresh, name it in train.init_skip",
                                             error.what(), layer.name));
            }
        }
    });
    engine.ranks().agree([&] {
        for (const auto& read : readers) read();
    });
    engine.set_pretrained(std::move(pretrained));
    engine.set_origin(init, weights_digest(engine.ranks(), file));
}

}  // namespace ganglion
