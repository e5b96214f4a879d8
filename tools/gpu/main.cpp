#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "tools/gpu/checks.hpp"

namespace ganglion::gpu_check {
namespace {

void run(const std::vector<std::string>& words) {
    const std::string command = words.empty() ? "" : words[0];
    const auto job = [&] { return read_job(words[2], {words.begin() + 3, words.end()}); };
    if (command == "kernels" && words.size() == 2) return compare_kernels(std::stoi(words[1]));
    if (command == "fast") return compare_fast_math();
    if (command == "steps" && words.size() > 2) return compare_steps(job(), std::stol(words[1]));
    if (command == "time" && words.size() > 2) return time_steps(job(), std::stod(words[1]));
    if (command == "products" && words.size() == 5) {
        return time_products({std::stol(words[2]), std::stol(words[3])}, std::stol(words[4]),
                             std::stod(words[1]));
    }
    throw InputError(
        "usage: kernels ROUNDS | fast | steps STEPS JOB [KEY=VALUE...] | time SECONDS JOB "
        "[KEY=VALUE...] | products SECONDS NEURONS INPUTS BATCH");
}

}  // namespace
}  // namespace ganglion::gpu_check

int main(int argc, char** argv) {
    try {
        ganglion::gpu_check::run({argv + 1, argv + argc});
        return 0;
    } catch (const std::exception& error) {
        fmt::print(stderr, "error: {}\n", error.what());
        return 1;
    }
}
