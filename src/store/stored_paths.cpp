#include "store/stored_paths.hpp"

#include "job/job_paths.hpp"

namespace ganglion {
namespace {

std::string start_attribute(const std::string& key) { return "start_of_" + key; }

/// The relative path that a job gave for `path`; null if it gave another kind.
const Path* relative_spelling(const Job& job, const Path& path) {
    const auto found = job.paths_as_given.find(path);
    if (found == job.paths_as_given.end() || found->second.native().starts_with("~/"))
        return nullptr;
    return &found->second;
}

/// Empty if the way is not to be stored.
Path way_to_start(const Path& folder, const std::string& whole, const std::string& given) {
    std::error_code unknown;
    Path way =
        std::filesystem::relative(whole.substr(0, whole.size() - given.size()), folder, unknown);
    const auto is_name = [](const Path& part) { return part != ".." && !part.empty(); };
    return std::count_if(way.begin(), way.end(), is_name) <= 1 ? way : Path();
}

}  // namespace

void store_path_starts(Contents& contents, const Communicator& ranks, const Job& job,
                       const Path& folder) {
    for_each_path(job, [&](const std::string& key, const Path& path) {
        const Path* given = ranks.rank() == 0 ? relative_spelling(job, path) : nullptr;
        std::string way = given != nullptr ? way_to_start(folder, path, *given) : Path();
        ranks.broadcast(way, 0);
        if (!way.empty()) contents.attributes.push_back({"/run", start_attribute(key), way});
    });
}

void resolve_stored_paths(Job& job, const InputFile& file) {
    namespace fs = std::filesystem;
    const Job parsed = job;
    for_each_path(job, [&](const std::string& key, Path& path) {
        const Path* given = relative_spelling(parsed, path);
        if (given == nullptr) return;
        const auto way = file.text_attribute("/run", start_attribute(key).c_str());
        const Path start =
            way ? fs::weakly_canonical(fs::canonical(file.path()).parent_path() / *way)
                : fs::current_path();
        path = start / *given;
        job.paths_as_given[path] = *given;
    });
}

}  // namespace ganglion
