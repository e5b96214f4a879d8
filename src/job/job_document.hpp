#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include <toml++/toml.h>
#include <ganglion/options.hpp>

namespace ganglion {

/// The most parts that a dotted key may have, and the most brackets that may be open at once.
constexpr int nesting_limit = 16;

/// TOML must be UTF-8, but a path may hold any bytes. This writes each byte that is not valid UTF-8
/// as \u0000 and two hexadecimal digits. No real path holds that character.
std::string escape_raw_bytes(std::string_view text);

/// Restores those bytes in a string that TOML has parsed.
std::string restore_raw_bytes(std::string text);

/// The start of a text that is too long to quote in a message, or all of a short one.
std::string shortened(const std::string& text);

/// A job file's TOML with its repeats written out and the overrides applied. It knows where each
/// value came from.
class JobDocument {
public:
    JobDocument(const std::string& text, Path file, const std::vector<std::string>& overrides);

    const toml::table& root() const { return root_; }

    /// Where a value was given, such as "job.toml:12" or "--set train.lr=x".
    std::string place(const toml::node& node) const;

    /// The place of a key such as "layer.fc1.size", or of its table if the key is absent.
    std::string place(const std::string& key);

    /// A path in the file is relative to the file, and one in an override to the current folder.
    Path absolute(const toml::node& node, const std::string& path) const;
    /// The paths that absolute() has changed, by what it made of them.
    const std::map<Path, Path>& paths_as_given() const { return paths_as_given_; }

private:
    void apply(const std::string& assignment);
    void write_out_repeats();
    toml::source_region source_of(const toml::node& node) const;
    toml::table* find_layer(std::string_view name);
    bool from_override(const toml::node& node) const;

    Path file_;
    toml::table root_;
    mutable std::map<Path, Path> paths_as_given_;
    /// Of the nodes that were copied when a repeat was written out.
    std::unordered_map<const toml::node*, toml::source_region> sources_;
};

}  // namespace ganglion
