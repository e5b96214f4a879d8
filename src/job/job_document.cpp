#include "job/job_document.hpp"

#include <algorithm>
#include <charconv>
#include <cstdlib>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "base/text_file.hpp"
#include "job/graph.hpp"
#include "job/repeats.hpp"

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

/// The position of the last character of the TOML string that opens at `start`.
std::size_t end_of_string(std::string_view text, std::size_t start) {
    const char quote = text[start];
    const std::string triple(3, quote);
    const bool multiline = text.substr(start, 3) == triple;
    for (std::size_t i = start + (multiline ? 3 : 1); i < text.size(); ++i) {
        if (quote == '"' && text[i] == '\\') {
            ++i;
        } else if (!multiline && (text[i] == quote || text[i] == '\n')) {
            return i;
        } else if (multiline && text.substr(i, 3) == triple) {
            return std::min(text.find_first_not_of(quote, i), text.size()) - 1;
        }
    }
    return text.size();
}

/// The first line that passes nesting_limit, if any does. This must be known before parsing, since
/// toml++ sets no limit on the parts of a key, and overflows the stack on a very long one.
std::optional<Index> line_nested_too_deeply(std::string_view text) {
    int dots = 0;
    int brackets = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        const char c = text[i];
        if (c == '"' || c == '\'') i = end_of_string(text, i);
        if (c == '#') i = std::min(text.find('\n', i), text.size()) - 1;
        if (c == '[' || c == '{') ++brackets;
        if (c == ']' || c == '}') --brackets;
        if (c == '.') ++dots;
        if (c == '\n' || c == '=' || c == ',' || c == '/') dots = 0;
        if (dots >= nesting_limit || brackets > nesting_limit)
            return 1 + std::count(text.begin(), text.begin() + i, '\n');
    }
    return {};
}

[[noreturn]] void refuse_nesting(std::string_view place) {
    throw InputError(fmt::format(
        "{}: nested past the limit of {} levels of keys or brackets; no setting needs more than 3",
        place, nesting_limit));
}

/// A table whose one key is "value". Text that is not a TOML value is taken as a string.
toml::table parse_value(const std::string& text, std::string_view source) {
    const bool too_deep = line_nested_too_deeply(text).has_value();
    if (too_deep && text.find_first_of("[{") != text.npos) refuse_nesting(source);
    try {
        toml::table table =
            too_deep ? toml::table() : toml::parse("value = " + escape_raw_bytes(text), source);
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
    constexpr std::array<std::array<std::string_view, 2>, 5> pairs{
        {{"train.steps", "train.epochs"},
         {"data.train", "data.synthetic"},
         {"data.test", "data.test_fraction"},
         {"data.validation", "data.validation_fraction"},
         {"data.scale", "data.standardize"}}};
    for (const auto& pair : pairs) {
        if (key == pair[0] || key == pair[1]) return pair[key == pair[0] ? 1 : 0];
    }
    return "";
}

}  // namespace

std::string escape_raw_bytes(std::string_view text) {
    std::string escaped;
    while (!text.empty()) {
        const std::size_t length = utf8_length(text);
        if (length == 0) escaped += fmt::format("\\u0000{:02X}", std::uint8_t(text[0]));
        escaped += text.substr(0, length);
        text.remove_prefix(std::max<std::size_t>(length, 1));
    }
    return escaped;
}

std::string restore_raw_bytes(std::string text) {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
        std::uint8_t byte = 0;
        if (text[i] == '\0' && i + 2 < text.size())
            std::from_chars(&text[i + 1], &text[i + 3], byte, 16);
        text[kept++] = byte >= 0x80 ? static_cast<char>(byte) : text[i];
        if (byte >= 0x80) i += 2;
    }
    text.resize(kept);
    return text;
}

std::string shortened(const std::string& text) {
    constexpr std::size_t longest = 300;
    return printable(text.size() <= longest ? text : text.substr(0, longest) + "...");
}

JobDocument::JobDocument(const std::string& text, Path file,
                         const std::vector<std::string>& overrides)
    : file_(std::move(file)) {
    const std::string decoded = decode_text(text, "", file_.string(), "save the job file as UTF-8");
    if (const auto line = line_nested_too_deeply(decoded))
        refuse_nesting(fmt::format("{}:{}", file_.string(), *line));
    try {
        root_ = toml::parse(decoded, file_.string());
    } catch (const toml::parse_error& error) {
        const auto [line, column] = error.source().begin;
        throw InputError(fmt::format("{}:{}:{}: not valid TOML: {}", file_.string(), line, column,
                                     error.description()));
    }
    // An override may name a repeat, or one of the layers that it stands for.
    std::vector<std::string> later;
    for (const std::string& assignment : overrides) {
        const auto parts = split_key(assignment.substr(0, assignment.find('=')));
        const toml::table* layer =
            parts.size() > 2 && parts[0] == "layer" ? find_layer(parts[1]) : nullptr;
        if (layer != nullptr && is_repeat(*layer) && layer->contains("name")) {
            apply(assignment);
        } else {
            later.push_back(assignment);
        }
    }
    write_out_repeats();
    for (const std::string& assignment : later) apply(assignment);
    write_out_repeats();  // in case an override has made one
}

void JobDocument::write_out_repeats() {
    toml::array* layers = root_["layer"].as_array();
    if (layers == nullptr || std::none_of(layers->begin(), layers->end(), is_repeat)) return;
    ExpandedLayers expanded =
        expand_repeats(*layers, [&](const toml::node& node) { return place(node); });
    for (auto& [copy, origin] : expanded.origins) sources_[copy] = source_of(*origin);
    *layers = std::move(expanded.layers);
}

toml::source_region JobDocument::source_of(const toml::node& node) const {
    const auto copied = sources_.find(&node);
    return node.source().path || copied == sources_.end() ? node.source() : copied->second;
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
    const std::string source = "--set " + shortened(assignment);
    const std::size_t equals = assignment.find('=');
    const auto parts = split_key(std::string_view(assignment).substr(0, equals));
    const bool in_layer = parts[0] == "layer";
    if (equals == assignment.npos || parts.size() < (in_layer ? 3 : 2)) {
        throw InputError(source + ": expected SECTION.KEY=VALUE or layer.NAME.KEY=VALUE");
    }
    if (std::ssize(parts) > nesting_limit) refuse_nesting(source);
    toml::table* table = in_layer ? find_layer(parts[1]) : &root_;
    if (table == nullptr)
        throw InputError(fmt::format("{}: there is no layer '{}'", source, shortened(parts[1])));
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
    const toml::source_path_ptr path = source_of(node).path;
    return path && *path != file_.string();
}

std::string JobDocument::place(const toml::node& node) const {
    if (from_override(node)) return *source_of(node).path;
    return fmt::format("{}:{}", file_.string(), source_of(node).begin.line);
}

std::string JobDocument::place(const std::string& key) {
    // An invalid layer name may itself hold dots or spaces, so the key is cut only at its ends.
    const std::size_t first_dot = key.find('.');
    const std::size_t last_dot = key.rfind('.');
    const bool in_layer = key.starts_with("layer.") && first_dot < last_dot;
    const toml::table* table = in_layer
                                   ? find_layer(key.substr(first_dot + 1, last_dot - first_dot - 1))
                                   : root_[key.substr(0, first_dot)].as_table();
    if (table == nullptr) return file_.string();
    const toml::node* node = table->get(key.substr(last_dot + 1));
    return place(node != nullptr ? *node : *table);
}

Path JobDocument::absolute(const toml::node& node, const std::string& path) const {
    if (path.empty()) return {};
    const char* home = std::getenv("HOME");
    Path whole = path.starts_with("~/") && home != nullptr
                     ? Path(home) / path.substr(2)
                     : std::filesystem::absolute(from_override(node) ? Path(path)
                                                                     : file_.parent_path() / path);
    if (whole != path) paths_as_given_[whole] = path;
    return whole;
}

}  // namespace ganglion
