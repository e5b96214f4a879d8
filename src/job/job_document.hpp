#pragma once

#include <string>
#include <vector>

#include <toml++/toml.h>
#include <ganglion/options.hpp>

namespace ganglion {

/// A job file's TOML with the overrides applied. It knows where each value came from.
class JobDocument {
public:
    JobDocument(const std::string& text, Path file, const std::vector<std::string>& overrides);

    const toml::table& root() const { return root_; }

    /// "job.toml:12", or "--set train.lr=x".
    std::string place(const toml::node& node) const;

    /// The place of a key such as "layer.fc1.size", or of the nearest table round it.
    std::string place(const std::string& key);

    /// A path in the file is relative to the file, and one in an override to the current folder.
    Path absolute(const toml::node& node, const std::string& path) const;

private:
    void apply(const std::string& assignment);
    toml::table* find_layer(std::string_view name);
    bool from_override(const toml::node& node) const;

    Path file_;
    toml::table root_;
};

}  // namespace ganglion
