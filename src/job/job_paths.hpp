#pragma once

// The files that a job names.

#include <ganglion/job.hpp>

namespace ganglion {

/// Calls body(key, path) for each path of a job that is not empty.
template <class AnyJob, class Body>
void for_each_path(AnyJob& job, Body body) {
    const auto visit = [&](const std::string& key, auto& path) {
        if (!path.empty()) body(key, path);
    };
    const auto visit_pair = [&](const std::string& key, auto& files) {
        visit(key + ".x", files.x);
        visit(key + ".y", files.y);
    };
    visit_pair("data.train", job.data.train);
    visit_pair("data.validation", job.data.validation);
    visit_pair("data.test", job.data.test);
    visit("train.init", job.init.file);
    visit("output.dir", job.fit.output.dir);
}

/// The job file and every file that it names. Some may be given as "FILE:/DATASET".
inline std::vector<Path> inputs_of(const Job& job) {
    std::vector<Path> files{job.file};
    for_each_path(job,
                  [&](const std::string& /*key*/, const Path& path) { files.push_back(path); });
    return files;
}

/// The job with its paths as its author wrote them.
inline Job with_paths_as_given(Job job) {
    for_each_path(job, [&](const std::string& /*key*/, Path& path) {
        const auto found = job.paths_as_given.find(path);
        if (found != job.paths_as_given.end()) path = found->second;
    });
    return job;
}

/// The job with more overrides, as `--set` takes them. Messages call it `name`.
inline Job with_overrides(const Job& job, const Path& name,
                          const std::vector<std::string>& overrides) {
    Job changed = parse_job(to_toml(job), name, overrides);
    changed.file = job.file;
    changed.paths_as_given.insert(job.paths_as_given.begin(), job.paths_as_given.end());
    return changed;
}

}  // namespace ganglion
