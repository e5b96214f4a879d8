#include <map>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "job/graph.hpp"
#include "job/job_document.hpp"
#include "job/job_keys.hpp"
#include "job/layer_registry.hpp"
#include "job/names.hpp"

namespace ganglion {
namespace {

// Each overload gives a value as TOML, or nothing for a key that is to be left out.

std::string text(const std::string& value) {
    std::string quoted;
    for (const char c : value) {
        const auto code = static_cast<unsigned char>(c);
        if (c == '"' || c == '\\') quoted += '\\';
        quoted += code < 0x20 || code == 0x7F ? fmt::format("\\u{:04X}", code) : std::string(1, c);
    }
    return value.empty() ? "" : '"' + escape_raw_bytes(quoted) + '"';
}

std::string text(const Path& path) { return text(path.string()); }

template <class Number>
requires std::is_arithmetic_v<Number> std::string text(Number value) {
    return fmt::format("{}", value);
}

template <class Enum>
requires std::is_enum_v<Enum> std::string text(Enum value) {
    return text(std::string(name_of(value)));
}

std::string text(Extent extent) {
    if (extent == same_padding) return text(std::string("same"));
    const std::vector<Index> list = extent.list();
    return list.size() == 1 ? text(list[0]) : fmt::format("[{}]", fmt::join(list, ", "));
}

std::string text(const std::array<double, 2>& pair);
template <class Value>
std::string text(const std::vector<Value>& values);
template <KeyTable Table>
std::string text(Table table);

template <class Value>
std::string text(const std::optional<Value>& value) {
    return value ? text(*value) : "";
}

template <class Value>
std::string text(const std::vector<Value>& values) {
    std::vector<std::string> parts;
    parts.reserve(values.size());
    for (const Value& value : values) parts.push_back(text(value));
    return values.empty() ? "" : "[" + join(parts) + "]";
}

std::string text(const std::array<double, 2>& pair) { return text(std::vector{pair[0], pair[1]}); }

std::string text(const ClassWeights& weights) {
    return weights.balanced ? R"("balanced")" : text(weights.values);
}

std::string text(Shape shape) { return shape.image ? text(shape.extents()) : text(shape.channels); }

template <class Named, class Text>
std::string table_by_name(const std::vector<Named>& list, Text text_of) {
    std::vector<std::string> parts;
    parts.reserve(list.size());
    for (const Named& each : list) parts.push_back(each.name + " = " + text_of(each));
    return list.empty() ? "" : "{ " + join(parts) + " }";
}
std::string text(const std::vector<NamedInput>& inputs) {
    return table_by_name(inputs, [](const NamedInput& each) { return text(each.shape); });
}
std::string text(const std::vector<NamedOutput>& outputs) {
    return table_by_name(outputs, [](const NamedOutput& each) { return text(each); });
}

std::string text(const DataFiles& files) {
    if (files.y.empty()) return text(files.x);
    return fmt::format("{{ x = {}, y = {} }}", text(files.x), text(files.y));
}

std::string time_text(double seconds) { return fmt::format("\"{}s\"", seconds); }
std::string text(TimeKey time) { return time.seconds ? time_text(*time.seconds) : ""; }

std::string text(Interval every) {
    return every.seconds > 0 ? time_text(every.seconds) : text(every.steps);
}

template <class Field>
std::string text(BlocksKey<Field> blocks) {
    return blocks.field == blocks_from_ranks ? "\"ranks\"" : text(blocks.field);
}

struct KeyWriter {
    std::vector<Setting> settings;
    std::string section;

    template <class Field>
    void operator()(const char* key, const Field& field) {
        std::string value = text(field);
        if (!value.empty()) settings.push_back({section, key, std::move(value)});
    }
};

template <KeyTable Table>
std::string text(Table table) {
    KeyWriter writer;
    visit_keys(writer, table);
    std::vector<std::string> parts;
    parts.reserve(writer.settings.size());
    for (const Setting& each : writer.settings) parts.push_back(each.key + " = " + each.value);
    return "{ " + join(parts) + " }";
}

/// The settings that can change a run's results, by their full keys.
std::map<std::string, std::string> result_settings(Job job) {
    job.init.file = job.init.file.filename();
    job.train = with_sample_grain(job.train, job.model);
    if (job.train.schedule == Schedule::constant) job.train.schedule_steps.reset();
    std::vector<std::string> layers;
    for (const auto& layer : layers_of(job.model)) layers.push_back(layer->name);
    std::map<std::string, std::string> map{{"the list of layers", text(layers)}};
    for (const Setting& setting : settings_of(job)) {
        if (setting.section == "run" || setting.section == "output") continue;
        map[setting.section + "." + setting.key] = setting.value;
    }
    map["model.precision"] = text(job.model.precision);
    // One number for all axes means the same as that number for each. A stored job that lacks a key
    // has its default in the first form, and a resolved job has it in the second.
    for (const auto& layer : layers_of(job.model)) {
        for (const LayerKey& key : layer->keys()) {
            const auto* extent = std::get_if<Extent*>(&key.field);
            if (extent == nullptr) continue;
            std::vector<Index> list = (*extent)->list();
            list.erase(std::unique(list.begin(), list.end()), list.end());
            const auto setting = map.find("layer." + layer->name + "." + key.name);
            if (list.size() == 1 && setting != map.end()) setting->second = text(Extent(list[0]));
        }
    }
    for (const char* key :
         {"train.steps", "train.epochs", "data.train", "data.test", "data.validation", "data.label",
          "data.id", "data.ignore", "data.delimiter", "data.decimal", "data.header", "data.classes",
          "data.categorical", "data.encoding", "model.end_tokens", "train.init_data",
          "train.patience", "train.freeze"})
        map.erase(key);
    return map;
}

}  // namespace

std::vector<Setting> settings_of(Job job) {
    const StandardFloatMode mode;
    KeyWriter writer;
    for (const std::string_view section : job_sections) {
        writer.section = section;
        visit_keys(writer, job, section);
        if (section != "model") continue;
        const Layers layers = layers_of(job.model);
        for (std::size_t position = 0; position < layers.size(); ++position) {
            LayerType& layer = *layers[position];
            writer.section =
                "layer." + (layer.name.empty() ? default_layer_name(position) : layer.name);
            writer("type", std::string(type_name_of(layer)));
            visit_keys(writer, layer);
        }
    }
    return writer.settings;
}

std::string to_toml(const Job& job) {
    std::string toml;
    std::string section;
    for (const Setting& setting : settings_of(job)) {
        if (setting.section != section) {
            section = setting.section;
            toml += toml.empty() ? "" : "\n";
            toml += section.starts_with("layer.") ? "[[layer]]\n" : "[" + section + "]\n";
        }
        toml += fmt::format("{} = {}\n", setting.key, setting.value);
    }
    return toml;
}

std::vector<std::string> result_changes(const Job& before, const Job& after) {
    auto old_values = result_settings(before);
    auto new_values = result_settings(after);
    std::set<std::string> keys;
    for (const auto& entry : old_values) keys.insert(entry.first);
    for (const auto& entry : new_values) keys.insert(entry.first);
    const bool same_layers = old_values["the list of layers"] == new_values["the list of layers"];
    const auto shown = [](const std::string& value) { return value.empty() ? "unset" : value; };
    std::vector<std::string> changes;
    for (const std::string& key : keys) {
        if (old_values[key] == new_values[key] || (!same_layers && key.starts_with("layer.")))
            continue;
        changes.push_back(fmt::format("{} changes from {} to {}", key, shown(old_values[key]),
                                      shown(new_values[key])));
    }
    return changes;
}

}  // namespace ganglion
