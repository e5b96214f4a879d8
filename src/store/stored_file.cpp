#include "store/stored_file.hpp"

#include <charconv>

#include <fmt/format.h>
#include <ganglion/version.hpp>

#include "base/text.hpp"
#include "job/job_keys.hpp"
#include "job/job_paths.hpp"
#include "job/names.hpp"
#include "store/stored_paths.hpp"

namespace ganglion {
namespace {

/// Calls body(attribute, list) for each list of names. An attribute holds one name a line.
template <class Names, class Body>
void for_each_list_of(Names& names, Body body) {
    body("columns", names.columns);
    body("labels", names.labels);
    body("classes", names.classes);
}

/// The same for the tensors that a checkpoint has only if they are not empty.
template <class Record, class Body>
void for_each_learnt_list(Record& record, Body body) {
    body("/data/deviation", record.scaling.deviation);
    body("/data/fill", record.fill);
    body("/data/target_mean", record.target_scaling.mean);
    body("/data/target_deviation", record.target_scaling.deviation);
    body("/data/class_weights", record.class_weights);
}

/// The attribute `categorical` lists the columns that are spread, and `categories_COLUMN` their
/// values.
void store_categories(Contents& contents, const std::vector<Categories>& categories) {
    std::vector<std::string> columns;
    for (const auto& [column, values] : categories) {
        columns.push_back(std::to_string(column));
        contents.attributes.push_back({"/data", "categories_" + columns.back(), as_lines(values)});
    }
    if (!columns.empty())
        contents.attributes.push_back({"/data", "categorical", as_lines(columns)});
}

std::vector<Categories> read_categories(const InputFile& file) {
    std::vector<Categories> categories;
    for (const std::string& text :
         lines_of(file.text_attribute("/data", "categorical").value_or(""))) {
        Categories found{
            -1,
            lines_of(file.text_attribute("/data", ("categories_" + text).c_str()).value_or(""))};
        std::from_chars(text.data(), text.data() + text.size(), found.column);
        if (found.values.empty() ||
            found.column <= (categories.empty() ? -1 : categories.back().column))
            throw InputError(file.path().string() + ":/data has no valid attribute categories_" +
                             text);
        categories.push_back(std::move(found));
    }
    return categories;
}

}  // namespace

void store_preparation(Contents& contents, const Communicator& ranks, const DataRecord& data) {
    const Scaling& scaling = data.scaling;
    contents.add(ranks, "/data/scale", {}, std::vector{scaling.scale});
    if (!scaling.precise_mean.empty()) {
        contents.add(ranks, "/data/mean", scaling.precise_mean);
    } else if (!scaling.mean.empty()) {
        contents.add(ranks, "/data/mean", scaling.mean);
    }
    for_each_learnt_list(data, [&](const char* path, const auto& list) {
        if (!list.empty()) contents.add(ranks, path, list);
    });
}

Contents common_contents(const Engine& engine, std::string_view format, const Job& job,
                         const DataRecord& data, Index step) {
    const Communicator& ranks = engine.ranks();
    // Every rank must give HDF5 the same attributes, and nodes may differ.
    std::string target = engine.backend().target();
    std::string toml = to_toml(with_paths_as_given(job));
    ranks.broadcast(target, 0);
    ranks.broadcast(toml, 0);
    Contents contents{
        {"/run", "/data", "/layers"},
        {{"/", "format", std::string(format)},
         {"/", "format_version", format_version},
         {"/", "arithmetic_version", arithmetic_version(engine.graph().model.precision)},
         {"/", "step", step},
         {"/run", "version", std::string(version())},
         {"/run", "ranks", Index{ranks.size()}},
         {"/run", "replicas", engine.options().replicas},
         {"/run", "stages", engine.options().stages},
         {"/run", "threads", ranks.max(engine.options().threads)},
         {"/run", "backend", std::string(name_of(engine.options().backend))},
         {"/run", "target", target},
         {"/run", "math", std::string(name_of(engine.inexact() ? Math::fast : Math::exact))},
         {"/data", "targets",
          std::string(data.classes         ? "classes"
                      : data.pixel_classes ? "pixel_classes"
                                           : "values")}}};
    if (data.digest) contents.attributes.push_back({"/data", "digest", *data.digest});
    if (data.test_digest)
        contents.attributes.push_back({"/data", "test_digest", *data.test_digest});
    if (data.validation_digest)
        contents.attributes.push_back({"/data", "validation_digest", *data.validation_digest});
    if (const Index positions = engine.graph().positions())
        contents.attributes.push_back({"/data", "positions", positions});
    std::vector<std::string> sequences;
    for (const GraphNode& layer : engine.graph().layers) {
        if (layer.positions > 0) sequences.push_back(layer.name);
    }
    // A model that takes only tokens and has only sequences needs no list.
    if (!sequences.empty() &&
        (engine.graph().positions() == 0 || sequences.size() < engine.graph().layers.size()))
        contents.add(engine.ranks(), "/run/sequences", as_lines(sequences));
    if (!data.names.alphabet.empty())
        contents.attributes.push_back({"/data", "alphabet", data.names.alphabet});
    for_each_list_of(data.names, [&](const char* attribute, const std::vector<std::string>& list) {
        if (!list.empty()) contents.attributes.push_back({"/data", attribute, as_lines(list)});
    });
    if (data.names.numeric_classes)
        contents.attributes.push_back({"/data", "numeric_classes", Index{1}});
    if (data.names.decimal_commas)
        contents.attributes.push_back({"/data", "decimal_commas", Index{1}});
    store_categories(contents, data.names.categories);
    contents.add(ranks, "/job", toml);
    for (std::size_t position = 0; position < engine.graph().layers.size(); ++position) {
        const std::string& name = engine.graph().layers[position].name;
        const LayerPlacement& placed = engine.placement().layers[position];
        const auto add = [&](const std::string& group, const Split& split) {
            contents.add(ranks, group + name,
                         engine.placement().in_replica(position, split).starts);
        };
        add("/run/owners/", placed.owners);
        if (engine.graph().layers[position].weights.transposed_groups)
            add("/run/weight_owners/", placed.weight_owners());
        if (placed.banded()) add("/run/bands/", placed.bands);
    }
    return contents;
}

Slab slab_of(const Parameter& parameter, Range rows) {
    Slab slab = rows_of(parameter.shape(), rows);
    if (!parameter.has_whole_rows()) {
        slab.start[1] = parameter.columns.begin;
        slab.count[1] = parameter.columns.size();
    }
    return slab;
}

Entry parameter_entry(std::string path, const Parameter& parameter,
                      std::optional<const float*> shard) {
    return {std::move(path), Element::float32, parameter.shape(),
            [&parameter, shard](const Entry::Sink& sink) {
                parameter.read_saved(shard, [&](Range rows, std::span<float> values) {
                    sink(slab_of(parameter, rows), values.data());
                });
            }};
}

std::string layer_path(const GraphNode& layer, std::string_view tensor) {
    return fmt::format("/layers/{}/{}", layer.name, tensor);
}

bool is_stored_file(const Path& path) {
    const std::string format =
        is_hdf5(path) ? InputFile(path).text_attribute("/", "format").value_or("") : "";
    return format == checkpoint_format || format == trace_format;
}

StoredFile::StoredFile(const Path& path)
    : InputFile(path), format(text_attribute("/", "format").value_or("")) {
    if (format != checkpoint_format && format != trace_format)
        throw ForeignFile(path.string() + " is not a Ganglion checkpoint or trace");
    const auto required = [&](const char* name) {
        if (const auto value = integer_attribute("/", name); value >= 0) return value.value_or(0);
        throw InputError(fmt::format("{} has no valid attribute {}", path.string(), name));
    };
    version = required("format_version");
    if (version > format_version) {
        throw ForeignFile(fmt::format(
            "{} has format_version {}, and this release reads up to {}; use a newer Ganglion",
            path.string(), version, format_version));
    }
    arithmetic = required("arithmetic_version");
    step = required("step");
    const std::optional<std::string> frozen = text_attribute("/", linked_file_name);
    std::error_code ignored;
    if (!frozen ||
        std::filesystem::exists(std::filesystem::canonical(path).parent_path() / *frozen, ignored))
        return;
    throw ForeignFile(fmt::format(
        "{} needs its run's frozen weights, {}, in the same folder. Copy that file too, or make a "
        "checkpoint that stands alone with ganglion-export RUN OUT.h5 --standalone",
        path.string(), *frozen));
}

void StoredFile::require_checkpoint() const {
    if (!is_checkpoint()) throw ForeignFile(path().string() + " is a trace, not a checkpoint");
}

Job StoredFile::job() const {
    Job job = parse_job(text("/job"), path().string() + ":job");
    resolve_stored_paths(job, *this);
    return job;
}

std::vector<std::string> StoredFile::layer_names() const {
    return layer_names_in(text("/job"), path().string() + ":job");
}

DataRecord StoredFile::data() const {
    DataRecord record{digest_attribute("/data", "digest"), digest_attribute("/data", "test_digest"),
                      text_attribute("/data", "targets") == "classes"};
    for_each_list_of(record.names, [&](const char* attribute, std::vector<std::string>& list) {
        list = lines_of(text_attribute("/data", attribute).value_or(""));
    });
    record.pixel_classes = text_attribute("/data", "targets") == "pixel_classes";
    record.validation_digest = digest_attribute("/data", "validation_digest");
    record.names.alphabet = text_attribute("/data", "alphabet").value_or("");
    record.names.numeric_classes = integer_attribute("/data", "numeric_classes") == 1;
    record.names.decimal_commas = integer_attribute("/data", "decimal_commas") == 1;
    record.names.categories = read_categories(*this);
    if (!is_checkpoint()) return record;
    record.scaling.scale = tensor("/data/scale").read_all<float>().at(0);
    if (has("/data/mean")) {
        const StoredTensor mean = tensor("/data/mean");
        record.scaling.mean = mean.read_all<float>();
        if (mean.element() == Element::float64)
            record.scaling.precise_mean = mean.read_all<double>();
    }
    for_each_learnt_list(record, [&]<class Value>(const char* name, std::vector<Value>& list) {
        if (has(name)) list = tensor(name).template read_all<Value>();
    });
    if (record.scaling.mean.size() != record.scaling.deviation.size() ||
        record.target_scaling.mean.size() != record.target_scaling.deviation.size())
        throw InputError(path().string() + ":/data lacks a deviation for some mean");
    return record;
}

std::vector<std::string> damaged_tensors(const Communicator& ranks, const Path& file) {
    std::vector<std::string> paths;
    std::vector<Digest> residues;
    ranks.agree([&] {
        const InputFile input(file);
        paths = input.tensors();
        for (const std::string& path : paths)
            residues.push_back(input.digest_residue(path, ranks.size(), ranks.rank()));
    });
    ranks.sum(residues);
    std::vector<std::string> damaged;
    for (std::size_t i = 0; i < paths.size(); ++i) {
        if (residues[i] != 0) damaged.push_back(paths[i]);
    }
    return damaged;
}

}  // namespace ganglion
