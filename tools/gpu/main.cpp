#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "tools/gpu/checks.hpp"

namespace ganglion::gpu_check {
namespace {

/// The numbers after a command and its seconds.
std::vector<Index> sizes_in(const std::vector<std::string>& words) {
    std::vector<Index> sizes;
    for (const std::string& word : std::span(words).subspan(2)) {
        sizes.push_back(std::stol(word));
        if (sizes.back() < 1) throw InputError(fmt::format("{} is not a size", word));
    }
    return sizes;
}

std::vector<ConvolutionCase> convolutions_of(const std::vector<Index>& sizes) {
    std::vector<ConvolutionCase> layers;
    for (auto size = sizes.begin(); size != sizes.end(); size += 6)
        layers.push_back({size[0], size[1], size[2], size[3], size[4], size[5]});
    return layers;
}

void run(const std::vector<std::string>& words) {
    const std::string command = words.empty() ? "" : words[0];
    const auto job = [&] { return read_job(words[2], {words.begin() + 3, words.end()}); };
    if (command == "kernels" && words.size() == 2) return compare_kernels(std::stoi(words[1]));
    if (command == "fast") return compare_fast_math();
    if (command == "steps" && words.size() > 2) return compare_steps(job(), std::stol(words[1]));
    if (command == "time" && words.size() > 2) return time_steps(job(), std::stod(words[1]));
    if (command == "profile" && words.size() > 2) return profile_step(job(), std::stol(words[1]));
    if (command == "nccl" && words.size() == 2)
        return send_to_self(std::max(2L, std::stol(words[1])));
    if (command == "gpus") return count_gpus();
    if (command == "extremes") return report_extremes();
    if (command == "products" && words.size() > 4) {
        const std::vector<Index> sizes = sizes_in(words);
        return time_products({sizes[0], sizes[1]}, std::span(sizes).subspan(2),
                             std::stod(words[1]));
    }
    if (command == "convolutions" && words.size() > 2 && words.size() % 6 == 2)
        return time_convolutions(convolutions_of(sizes_in(words)), std::stod(words[1]));
    throw InputError(
        "usage: kernels ROUNDS | fast | gpus | nccl FLOATS | steps STEPS JOB [KEY=VALUE...] | time "
        "SECONDS JOB "
        "[KEY=VALUE...] | profile STEPS JOB [KEY=VALUE...] | extremes | products SECONDS NEURONS "
        "INPUTS BATCH... | convolutions SECONDS (BATCH "
        "CHANNELS SIDE FILTERS KERNEL STRIDE)...");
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
