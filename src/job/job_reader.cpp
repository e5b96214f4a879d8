#include <cmath>
#include <fstream>
#include <sstream>

#include <fmt/format.h>
#include <ganglion/error.hpp>
#include <ganglion/float_mode.hpp>

#include "base/text.hpp"
#include "base/text_file.hpp"
#include "job/graph.hpp"
#include "job/job_document.hpp"
#include "job/job_keys.hpp"
#include "job/layer_registry.hpp"
#include "job/names.hpp"
#include "job/validate.hpp"

namespace ganglion {
namespace {

constexpr Index job_file_limit = Index{16} << 20;

/// One value of the job, which converts itself to a field's type or says why it cannot.
struct Value {
    const JobDocument& document;
    const toml::node& node;
    std::string key;

    [[noreturn]] void expected(std::string_view what) const {
        std::ostringstream found;
        if (node.is_table()) {
            found << "a table";
        } else {
            node.visit([&](const auto& value) { found << value; });
        }
        throw InputError(fmt::format("{}: {} must be {}, not {}", document.place(node), key, what,
                                     shortened(found.str())));
    }

    std::size_t choice(std::span<const std::string_view> choices) const {
        const auto found = std::find(choices.begin(), choices.end(), node.value_or(std::string()));
        if (found == choices.end()) {
            expected("one of " + join(std::vector<std::string>(choices.begin(), choices.end())));
        }
        return found - choices.begin();
    }

    void read(bool& field) const {
        if (!node.is_boolean()) expected("true or false");
        field = node.value_or(false);
    }

    void read(Index& field) const {
        const double real = node.value_or(0.5);  // 1e6 is a whole number too
        const bool whole =
            node.is_floating_point() && real == std::trunc(real) && std::abs(real) < 1e18;
        if (!node.is_integer() && !whole) expected("a whole number");
        field = whole ? static_cast<Index>(real) : node.value_or(Index{0});
    }

    void read(double& field) const {
        if (!node.is_number()) expected("a number");
        field =
            node.is_integer() ? static_cast<double>(node.value_or(Index{0})) : node.value_or(0.0);
    }

    void read(float& field) const {
        double wide = 0;
        read(wide);
        field = static_cast<float>(wide);
    }

    void read(std::string& field) const {
        if (!node.is_string()) expected("a string");
        field = restore_raw_bytes(node.value_or(std::string()));
    }

    void read(Path& field) const {
        std::string text;
        read(text);
        if (text.find('\0') != text.npos) expected("a path with no NUL character");
        field = document.absolute(node, text);
    }

    template <class Enum>
    requires std::is_enum_v<Enum>
    void read(Enum& field) const { field = static_cast<Enum>(choice(names(field))); }

    template <class Field>
    void read(std::optional<Field>& field) const {
        read(field.emplace());
    }

    /// A single value stands for a list of one.
    template <class Field>
    void read(std::vector<Field>& field) const {
        field.clear();
        if (!node.is_array()) return read(field.emplace_back());
        for (const toml::node& item : *node.as_array()) {
            Value{document, item, key}.read(field.emplace_back());
        }
    }

    void read(std::array<double, 2>& field) const {
        std::vector<double> list;
        read(list);
        if (list.size() != 2) expected("two numbers");
        field = {list[0], list[1]};
    }

    void read(Shape& field) const {
        std::vector<Index> list;
        read(list);
        if (list.empty() || list.size() > 4)
            expected(
                "a width, or the channels and one to three sizes, as in [channels, rows, columns]");
        const auto too_large = [](Index size) { return size > size_limit || size < -size_limit; };
        if (list.size() == 4 && (too_large(list[2]) || too_large(list[3])))
            expected(fmt::format("within the limit of {} values", format_count(size_limit)));
        field = Shape::of(list);
    }

    void read(Extent& field) const {
        if (key.ends_with(".padding") && node.is_string()) {
            field = choice(words("valid", "same")) == 0 ? 0 : same_padding;
            return;
        }
        std::vector<Index> list;
        read(list);
        if (list.empty() || list.size() > 3)
            expected("a number, [rows, columns] or [depth, rows, columns]");
        field = list.size() == 1   ? Extent(list[0])
                : list.size() == 2 ? Extent(list[0], list[1])
                                   : Extent(list[0], list[1], list[2]);
    }

    void read(ClassWeights& field) const {
        field = {.balanced = node.value_or(std::string()) == "balanced"};
        if (!field.balanced && !node.is_array()) expected(R"(a list of numbers, or "balanced")");
        if (!field.balanced) read(field.values);
    }

    void read(DataFiles& field) const;
    /// A table from names to shapes, or to the keys of an output.
    template <class Named>
    requires std::is_same_v<Named, NamedInput> || std::is_same_v<Named, NamedOutput>
    void read(std::vector<Named>& field) const {
        if (!node.is_table()) expected("a table, with a key for each name");
        for (const auto& [name, item] : *node.as_table()) {
            Named& added = field.emplace_back(Named{std::string(name.str())});
            const Value value{document, item, key + "." + added.name};
            if constexpr (std::is_same_v<Named, NamedInput>) {
                value.read(added.shape);
            } else {
                value.read(added);
            }
        }
    }
    template <KeyTable Table>
    void read(Table& field) const;

    template <class Field>
    void read(BlocksKey<Field> blocks) const {
        if (node.value_or(std::string()) == "ranks") {
            blocks.field = blocks_from_ranks;
        } else {
            if (node.value_or(Index{0}) < 1) expected("a count of at least 1, or \"ranks\"");
            read(blocks.field);
        }
    }

    void read(TimeKey time) const {
        time.seconds = parse_time(node.value_or(std::string()));
        if (const auto* clock = node.as_time()) {  // TOML reads a bare 01:30:00 as a time of day
            time.seconds = 3600.0 * (*clock)->hour + 60.0 * (*clock)->minute + (*clock)->second;
        }
        if (!time.seconds) expected(R"(a time with its unit, such as "90s", "55m" or "1:30:00")");
    }

    void read(Interval& field) const {
        field = {};
        if (node.is_number()) return read(field.steps);
        std::optional<double> seconds;
        read(TimeKey{seconds});
        field.seconds = seconds.value_or(0);
    }
};

/// Reads one table. It remembers the keys that were asked for, so that it can refuse all others.
class KeyReader {
public:
    explicit KeyReader(Value table) : table_(std::move(table)) {
        if (!table_.node.is_table()) table_.expected("a table");
    }

    std::optional<Value> find(const std::string& key) {
        known_.push_back(key);
        const toml::node* node = table_.node.as_table()->get(key);
        if (node == nullptr) return {};
        return Value{table_.document, *node, full(key)};
    }

    Value require(const std::string& key) {
        if (auto value = find(key)) return *value;
        throw InputError(
            fmt::format("{}: {} is missing", table_.document.place(table_.node), full(key)));
    }

    template <class Field>
    void operator()(const char* key, Field&& field) {
        if (const auto value = find(key)) value->read(field);
    }

    void refuse_unknown() const;

private:
    std::string full(const std::string& key) const {
        return table_.key.empty() ? key : table_.key + "." + key;
    }

    Value table_;
    std::vector<std::string> known_;
};

/// The name of the section that has this key, or an empty string.
std::string section_with(std::string_view key) {
    Job job;
    for (const char* section : job_sections) {
        bool found = false;
        auto visitor = [&](std::string_view each, auto&& /*field*/) { found |= each == key; };
        visit_keys(visitor, job, section);
        if (found) return section;
    }
    return "";
}

void KeyReader::refuse_unknown() const {
    for (const auto& [name, node] : *table_.node.as_table()) {
        const std::string key(name.str());
        if (std::find(known_.begin(), known_.end(), key) != known_.end()) continue;
        std::string advice = "the known keys are " + join(known_);
        if (const std::string home = section_with(key); !home.empty()) {
            advice = fmt::format("'{}' belongs in [{}]", key, home);
        } else if (const auto match = near_match(key, known_)) {
            advice = fmt::format("the nearest known key is '{}'", *match);
        }
        throw InputError(fmt::format("{}: unknown key '{}'; {}", table_.document.place(node),
                                     shortened(full(key)), advice));
    }
}

void Value::read(DataFiles& field) const {
    if (node.is_string()) return read(field.x);
    if (!node.is_table()) expected("a file, or { x = FILE, y = FILE }");
    KeyReader reader(*this);
    reader("x", field.x);
    reader("y", field.y);
    reader.refuse_unknown();
    reader.require("x");
    reader.require("y");
}

template <KeyTable Table>
void Value::read(Table& field) const {
    KeyReader reader(*this);
    visit_keys(reader, field);
    reader.refuse_unknown();
}

std::unique_ptr<LayerType> read_layer(const JobDocument& document, const toml::node& node,
                                      std::size_t position) {
    const std::string name = node.at_path("name").value_or(default_layer_name(position));
    KeyReader reader({document, node, "layer." + name});
    std::vector<std::string_view> types = layer_type_names();
    types.push_back(repeat_type);  // for the message: the document has none of these left
    auto layer = make_layer(reader.require("type").choice(types));
    visit_keys(reader, *layer);
    reader.refuse_unknown();
    for (const LayerKey& key : layer->keys()) {
        if (key.required) reader.require(key.name);
    }
    return layer;
}

Job read_document(const JobDocument& document) {
    Job job;
    KeyReader root({document, document.root(), ""});
    const auto layers = root.find("layer");
    for (const char* section : job_sections) {
        if (const auto table = root.find(section)) {
            KeyReader reader(*table);
            visit_keys(reader, job, section);
            reader.refuse_unknown();
        }
    }
    root.refuse_unknown();
    KeyReader model(root.require("model"));
    if (job.model.inputs.empty()) model.require("input");
    // A stored job gives both keys, and resolve() checks that they agree.
    if (!model.find("input")) {
        for (const NamedInput& input : std::exchange(job.model.inputs, {}))
            job.model.add_input(input.name, input.shape);
    }
    if (layers) {
        if (!layers->node.is_array()) layers->expected("a list: write [[layer]] above each one");
        std::size_t position = 0;
        for (const toml::node& node : *layers->node.as_array())
            job.model.add_layer(read_layer(document, node, position++));
    }
    return job;
}

/// A checkpoint and a run folder are the files that users most often give in place of a job.
void refuse_checkpoint(const Path& file) {
    constexpr std::string_view hdf5_signature = "\x89HDF";
    std::error_code ignored;
    std::string start(hdf5_signature.size(), '\0');
    if (std::filesystem::is_regular_file(file, ignored))  // a pipe can be read only once
        std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start));
    const bool is_run = std::filesystem::exists(file / "latest.h5", ignored);
    if (!is_run && start != hdf5_signature) return;
    throw InputError(fmt::format(
        "{0} is {1}, and not a job file. To go on from a checkpoint, give the job that made it, as "
        "in `ganglion train JOB {2}`, or set train.init to start a new run from its weights. "
        "`ganglion inspect {0} --json` shows its job",
        file.string(), is_run ? "a run folder" : "an HDF5 file, such as a checkpoint",
        is_run ? "--resume --out " + file.string() : "--from " + file.string()));
}

}  // namespace

Job parse_job(const std::string& text, const Path& file,
              const std::vector<std::string>& overrides) {
    const StandardFloatMode mode;
    JobDocument document(text, file, overrides);
    Job job = read_document(document);
    job.paths_as_given = document.paths_as_given();
    try {
        validate(job);
    } catch (const SettingError& error) {
        throw InputError(document.place(error.key) + ": " + error.what());
    }
    return job;
}

std::vector<std::string> layer_names_in(const std::string& text, const Path& file) {
    const JobDocument document(text, file, {});
    std::vector<std::string> list;
    if (const toml::array* layers = document.root()["layer"].as_array()) {
        for (const toml::node& layer : *layers)
            list.push_back(layer.at_path("name").value_or(default_layer_name(list.size())));
    }
    return list;
}

Job read_job(const Path& file, const std::vector<std::string>& overrides) {
    refuse_checkpoint(file);
    Job job = parse_job(read_small_file(file, job_file_limit), file, overrides);
    job.file = std::filesystem::absolute(file);
    return job;
}

}  // namespace ganglion
