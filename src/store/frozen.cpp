#include "store/frozen.hpp"

#include "store/stored_file.hpp"

namespace ganglion {

std::string pretrained_in(const InputFile& file) {
    return file.has(pretrained_path) ? file.text(pretrained_path) : "";
}

bool is_frozen(const ParameterLayout& parameter) {
    const GraphNode& layer = *parameter.layer;
    return layer.options().frozen &&
           !(layer.centring.over_batch && parameter.name().starts_with("running_"));
}

std::string frozen_file_name(const Engine& engine) {
    Digest sum = 0;
    for (const auto& [path, parameter, shard] : state_arrays(engine.parameters(), nullptr)) {
        if (is_frozen(*parameter)) sum += weight_in_state(path) * parameter->digest();
    }
    engine.ranks().sum({&sum, 1});
    return "frozen-" + format_digest(sum + digest_of<char>(engine.pretrained())) + ".h5";
}

Contents frozen_contents(const Engine& engine) {
    Contents contents{
        {"/layers"},
        {{"/", "format", std::string("ganglion-frozen")}, {"/", "format_version", format_version}}};
    if (!engine.pretrained().empty())
        contents.add(engine.ranks(), pretrained_path, engine.pretrained());
    for (const auto& [path, parameter, shard] : state_arrays(engine.parameters(), nullptr)) {
        if (is_frozen(*parameter)) contents.entries.push_back(parameter_entry(path, *parameter));
    }
    return contents;
}

bool is_sound_frozen_file(const Communicator& ranks, const Path& file) {
    try {
        return damaged_tensors(ranks, file).empty();
    } catch (const InputError&) {
        return false;
    }
}

}  // namespace ganglion
