#pragma once

#include <map>
#include <string>
#include <vector>

#include <ganglion/model.hpp>
#include <ganglion/options.hpp>

namespace ganglion {

/// Everything that a job file says.
struct Job {
    Model model{};
    DataOptions data{};
    InitOptions init{};
    TrainOptions train{};
    RunOptions run{};
    FitOptions fit{};
    Path file{};  ///< the file that the job was read from, if any
    /// parse_job() makes every path absolute. This maps each one that it changed to what the text
    /// or the override said, which is what a checkpoint stores.
    std::map<Path, Path> paths_as_given{};
};

/// Reads and checks a job file. Each override is a KEY=VALUE, as `--set` takes it.
Job read_job(const Path& file, const std::vector<std::string>& overrides = {});

/// Like read_job(), for a job's text. Messages name `file`, and paths are relative to its folder.
Job parse_job(const std::string& text, const Path& file,
              const std::vector<std::string>& overrides = {});

/// The job as text that parse_job reads back to the same job.
std::string to_toml(const Job& job);

}  // namespace ganglion
