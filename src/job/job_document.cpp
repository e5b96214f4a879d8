#include "job/job_document.hpp"

#include <cstdlib>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text_file.hpp"
#include "job/resolve.hpp"

namespace ganglion {
namespace {

std::vector<std::string> split_key(std::string_view key) {
    std::vector<std::string> parts(1);
    for (const char c : key) {
        if (c == '.') {
            parts.emplace_back();
        } else if (c != ' ') {
            parts.back() += c;
        }
    }
    return parts;
}

/// A table whose one key is "value". Text that is not a TOML value is taken as a string.
toml::table parse_value(const std::string& text, std::string_view source) {
    try {
        toml::table table = toml::parse("value = " + text, source);
        if (table.size() == 1) return table;
    } catch (const toml::parse_error&) {
        // A bare word: handled below.
    }
    toml::table table = toml::parse(std::string_view("value = ''"), source);
    table["value"].ref<std::string>() = text;
    return table;
}

/// The key that an override of `key` clears, since the two exclude each other.
std::string_view rival_of(std::string_view key) {
    constexpr std::array<std::array<std::string_view, 2>, 4> pairs{
        {{"train.steps", "train.epochs"},
         {"data.train", "data.synthetic"},
         {"data.test", "data.test_fraction"},
         {"data.scale", "data.standardize"}}};
    for (const auto& pair : pairs) {
        if (key == pair[0] || key == pair[1]) return pair[key == pair[0] ? 1 : 0];
    }
    return "";
}

}  // namespace

JobDocument::JobDocument(const std::string& text, Path file,
                         const std::vector<std::string>& overrides)
    : file_(std::move(file)) {
    try {
        root_ = toml::parse(decode_text(text), file_.string());
    } catch (const toml::parse_error& error) {
        const auto [line, column] = error.source().begin;
        throw InputError(fmt::format("{}:{}:{}: not valid TOML: {}", file_.string(), line, column,
                                     error.description()));
    }
    for (const std::string& assignment : overrides) apply(assignment);
}

toml::table* JobDocument::find_layer(std::string_view name) {
    toml::array* layers = root_["layer"].as_array();
    toml::table* found = nullptr;
    for (std::size_t position = 0; layers != nullptr && position < layers->size(); ++position) {
        toml::table* layer = (*layers)[position].as_table();
        if (layer != nullptr && (*layer)["name"].value_or(default_layer_name(position)) == name) {
            found = layer;
        }
    }
    return found;
}

void JobDocument::apply(const std::string& assignment) {
    const std::string source = "--set " + assignment;
    const std::size_t equals = assignment.find('=');
    const auto parts = split_key(std::string_view(assignment).substr(0, equals));
    const bool in_layer = parts[0] == "layer";
    if (equals == assignment.npos || parts.size() < (in_layer ? 3 : 2)) {
        throw InputError(source + ": expected SECTION.KEY=VALUE or layer.NAME.KEY=VALUE");
    }
    toml::table* table = in_layer ? find_layer(parts[1]) : &root_;
    if (table == nullptr)
        throw InputError(fmt::format("{}: there is no layer '{}'", source, parts[1]));
    for (std::size_t i = in_layer ? 2 : 0; i + 1 < parts.size(); ++i) {
        if (!(*table)[parts[i]].is_table()) {
            table->insert_or_assign(parts[i],
                                    std::move(*parse_value("{}", source)["value"].as_table()),
                                    toml::preserve_source_value_flags);
        }
        table = (*table)[parts[i]].as_table();
    }
    toml::table parsed = parse_value(assignment.substr(equals + 1), source);
    const bool turns_off = parsed["value"] == false || parsed["value"] == 0;
    parsed["value"].visit(
        [&](auto& value) { table->insert_or_assign(parts.back(), std::move(value)); });
    const std::string_view rival = rival_of(parts[0] + "." + parts[1]);
    if (!rival.empty() && (parts[0] == "train" || !turns_off)) {
        root_[parts[0]].as_table()->erase(rival.substr(rival.find('.') + 1));
    }
}

bool JobDocument::from_override(const toml::node& node) const {
    return node.source().path && *node.source().path != file_.string();
}

std::string JobDocument::place(const toml::node& node) const {
    if (from_override(node)) return *node.source().path;
    return fmt::format("{}:{}", file_.string(), node.source().begin.line);
}

std::string JobDocument::place(const std::string& key) {
    const auto parts = split_key(key);
    const bool in_layer = parts[0] == "layer" && parts.size() > 2;
    const toml::table* table = in_layer ? find_layer(parts[1]) : root_[parts[0]].as_table();
    if (table == nullptr) return file_.string();
    const toml::node* node = table->get(parts.back());
    return place(node != nullptr ? *node : *table);
}

Path JobDocument::absolute(const toml::node& node, const std::string& path) const {
    if (path.empty()) return {};
    const char* home = std::getenv("HOME");
    if (path.starts_with("~/") && home != nullptr) return Path(home) / path.substr(2);
    return std::filesystem::absolute(from_override(node) ? Path(path) : file_.parent_path() / path);
}

}  // namespace ganglion
