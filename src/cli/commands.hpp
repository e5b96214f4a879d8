#pragma once

#include <nlohmann/json.hpp>

#include "cli/arguments.hpp"

namespace ganglion::cli {

using Json = nlohmann::ordered_json;

enum Status {
    done = 0,
    different = 1,
    bad_input = 2,
    failed = 3,
    faulty_hardware = 4,
    resume_me = 75
};

/// A command's result, as text and as JSON. Only rank 0's is printed.
struct Outcome {
    std::string text{};
    Json json = Json::object();
    Status status = done;
};

Outcome run_train(const Context& context, const Arguments& arguments);
Outcome run_verify(const Context& context, const Arguments& arguments);
Outcome run_replay(const Context& context, const Arguments& arguments);
Outcome run_bisect(const Context& context, const Arguments& arguments);
Outcome run_bench(const Context& context, const Arguments& arguments);
Outcome run_plan(const Context& context, const Arguments& arguments);
Outcome run_diff(const Context& context, const Arguments& arguments);
Outcome run_predict(const Context& context, const Arguments& arguments);
Outcome run_generate(const Context& context, const Arguments& arguments);
Outcome run_inspect(const Context& context, const Arguments& arguments);

/// Collective. Reads the job file and applies the overrides.
inline Job job_of(const Context& context, const Arguments& arguments) {
    Job job;
    context.communicator().agree([&] { job = read_job(arguments.file, arguments.overrides); });
    return job;
}

/// Reports a comparison as `diff` does. `with_table` adds a row for every tensor.
Outcome describe(const Comparison& comparison, bool with_table);
Outcome describe(const Verification& result, int ranks);
Json json_of(const Difference& first);
Outcome describe(const Replay& result);
Outcome describe(const Bisection& result);
Outcome describe(const Generated& result, const GenerateOptions& options);
Outcome describe(const FitResult& result, Monitor monitor);
/// Collective. What `diff` prints, which only rank 0 has.
Outcome compare_files(const Context& context, const Path& a, const Path& b,
                      const DiffOptions& options);

template <class Value>
Json or_null(const std::optional<Value>& value) {
    return value ? Json(*value) : Json();
}

}  // namespace ganglion::cli
