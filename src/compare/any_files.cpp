// Compares files that need not be Ganglion's, by the names of their tensors.

#include <set>

#include <fmt/format.h>

#include "base/text.hpp"
#include "compare/tensors.hpp"
#include "data/binary.hpp"
#include "store/stored_file.hpp"

namespace ganglion {
namespace {

struct Side {
    std::string name;
    TensorFile file;
    std::string lone{};                 ///< the one tensor that it stands for, whatever its name
    std::vector<std::string> layers{};  ///< if it is a checkpoint or a trace
};

/// Whether a path is that of a tensor, or of one of its fields.
bool belongs_to(const std::string& path, const std::string& tensor) {
    return path == tensor || path == tensor + ".r" || path == tensor + ".i";
}

Side open_side(const Path& source) {
    const auto parts = file_and_member(source);
    const std::string& member = parts.second;
    Side side{source.string(), open_tensor_file(parts.first), member};
    auto& tensors = side.file.tensors;
    if (!member.empty()) {
        std::erase_if(tensors, [&](const auto& each) { return !belongs_to(each.first, member); });
        if (tensors.empty())
            throw InputError(
                fmt::format("{} has no tensor of numbers called {}", parts.first.string(), member));
        side.file.left_out.clear();
    } else if (is_stored_file(source)) {
        side.layers = StoredFile(source).layer_names();
        std::erase_if(tensors, [](const auto& each) { return each.first.starts_with("/run/"); });
        std::erase(side.file.left_out, "/job");
    } else if (is_npy(Stream(source).take(8))) {
        side.lone = lone_array;
    }
    return side;
}

/// Gives a lone tensor the name of the one that it is compared with.
void adopt_name(Side& side, const Side& other, const DiffOptions& options) {
    std::set<std::string> names;
    for (const auto& [path, open] : other.file.tensors) {
        const bool is_part =
            side.file.tensors.size() == 2 && (path.ends_with(".r") || path.ends_with(".i"));
        if (is_chosen(path, options.only))
            names.insert(path.substr(0, path.size() - (is_part ? 2 : 0)));
    }
    if (names.size() > 1) {
        throw InputError(fmt::format("{} is one array, but {} has {}: {}. Choose one, as in {}:{}",
                                     side.name, other.name, names.size(),
                                     abridged(std::vector(names.begin(), names.end())), other.name,
                                     *names.begin()));
    }
    if (names.empty()) return;
    decltype(side.file.tensors) renamed;
    for (const auto& [path, open] : side.file.tensors)
        renamed[*names.begin() + path.substr(side.lone.size())] = open;
    side.file.tensors = std::move(renamed);
}

void compare_named(const std::array<Side, 2>& sides, const std::string& path,
                   const DiffOptions& options, Comparison& result) {
    const TensorName name(path);
    Difference found{.layer = name.layer,
                     .tensor = name.layer.empty() ? path.substr(1) : name.tensor,
                     .path = path};
    TensorResult compared;
    for (const Side& side : sides) {
        if (!side.file.tensors.contains(path)) found.problem = "is missing from " + side.name;
    }
    if (found.problem.empty()) {
        const TensorReader a = sides[0].file.tensors.at(path)();
        const TensorReader b = sides[1].file.tensors.at(path)();
        if (a.shape == b.shape) {
            compared = compare_tensors(a, b, a.rows(), options);
        } else {
            found.problem =
                fmt::format("has the shapes {} and {}", format_list(a.shape), format_list(b.shape));
        }
        if (compared.first) describe_element(found, *compared.first, a.shape);
    }
    compared.summary.path = path;
    compared.summary.problem = found.problem;
    result.tensors.push_back(compared.summary);
    if (!result.first && (compared.first || !found.problem.empty())) result.first = found;
}

}  // namespace

Comparison diff_any_files(const Path& a, const Path& b, const DiffOptions& options) {
    std::array sides{open_side(a), open_side(b)};
    if (!sides[1].lone.empty() && (sides[0].lone.empty() || sides[1].lone == lone_array)) {
        adopt_name(sides[1], sides[0], options);
    } else if (!sides[0].lone.empty()) {
        adopt_name(sides[0], sides[1], options);
    }
    Comparison result{.has_steps = false};
    std::vector<std::string> paths;
    bool has_pair = false;
    for (const Side& side : sides) {
        if (!side.file.left_out.empty())
            result.notes.push_back(fmt::format("left out of {}, as not numbers of a known type: {}",
                                               side.name, abridged(side.file.left_out)));
        for (const auto& [path, open] : side.file.tensors) {
            if (!is_chosen(path, options.only)) continue;
            const bool is_repeated = &side == &sides[1] && sides[0].file.tensors.contains(path);
            has_pair = has_pair || is_repeated;
            if (!is_repeated) paths.push_back(path);
        }
    }
    if (!has_pair) return result;
    sort_by_computation(paths, sides[sides[0].layers.empty() ? 1 : 0].layers);
    for (const std::string& path : paths) {
        if (!result.first || options.all) compare_named(sides, path, options, result);
    }
    return result;
}

}  // namespace ganglion
