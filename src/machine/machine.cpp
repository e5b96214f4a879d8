#include "machine/machine.hpp"

#include <omp.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <bitset>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <optional>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"

namespace ganglion {
namespace {

namespace fs = std::filesystem;
using Cores = std::bitset<CPU_SETSIZE>;
constexpr double unlimited = std::numeric_limits<double>::infinity();

/// The number after the word `key` in a file, or its first number.
std::optional<double> number_in(const fs::path& file, const std::string& key = "") {
    std::ifstream stream(file);
    for (std::string word; word != key && stream >> word;) {
    }
    double value = 0;
    return stream >> value ? std::optional(value) : std::nullopt;
}

/// This process's control group and those above it, in version 2 or under a version 1 controller.
std::vector<fs::path> control_groups(const std::string& controller) {
    std::vector<fs::path> folders;
    std::ifstream stream("/proc/self/cgroup");
    for (std::string line; std::getline(stream, line);) {
        const std::size_t colon = line.find(":/");
        const bool unified = line.starts_with("0::");
        if (colon == line.npos || (!unified && line.substr(0, colon).find(controller) == line.npos))
            continue;
        folders.push_back(fs::path("/sys/fs/cgroup") / (unified ? "" : controller));
        for (const fs::path& part : fs::path(line.substr(colon + 2)))
            folders.push_back(folders.back() / part);
    }
    return folders;
}

/// Hardware threads of one core count once: they share its multiply-add units.
Cores cores_of(pid_t process) {
    cpu_set_t set;
    CPU_ZERO(&set);
    Cores cores;
    if (sched_getaffinity(process, sizeof(set), &set) != 0) return cores.set(0);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &set)) continue;
        const auto first = number_in(
            fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
        cores.set(static_cast<std::size_t>(first.value_or(cpu)) % cores.size());
    }
    return cores;
}

/// A container may show every core of its host and yet have the time of only a few.
double core_quota() {
    double cores = unlimited;
    for (const fs::path& group : control_groups("cpu")) {
        double quota = 0;
        double period = 0;
        if (std::ifstream(group / "cpu.max") >> quota >> period)
            cores = std::min(cores, quota / period);
    }
    return cores;
}

}  // namespace

CoreShare share_cores(const Communicator& ranks) {
    const Communicator node = ranks.node();
    const Cores own = cores_of(0);
    // With OMP_PROC_BIND, OpenMP has already pinned this thread to the first of the rank's places.
    const int places = omp_get_num_places();
    const std::vector<Cores> all = node.all_gather(own);
    Cores in_use;
    double share = 0;
    for (const Cores& cores : all) in_use |= cores;
    for (std::size_t core = 0; core < own.size(); ++core) {
        if (own[core])
            share +=
                1.0 / static_cast<double>(std::count_if(
                          all.begin(), all.end(), [&](const Cores& cores) { return cores[core]; }));
    }
    share = std::min(share * std::max(1, places), core_quota() / node.size());
    const char* asked = std::getenv("OMP_NUM_THREADS");
    if (asked != nullptr && std::strtol(asked, nullptr, 10) > 0)
        share = std::strtod(asked, nullptr);
    const bool launched = std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr && places <= 1;
    const auto count = [](const Cores& cores) { return static_cast<int>(cores.count()); };
    return {std::max(1, static_cast<int>(share + 1e-6)), std::max(count(own), places), node.size(),
            count(in_use),
            launched ? static_cast<int>(
                           std::min<double>(count(cores_of(getppid())), std::ceil(core_quota())))
                     : count(in_use)};
}

double available_memory() {
    double bytes = number_in("/proc/meminfo", "MemAvailable:").value_or(unlimited) * 1024;
    for (const fs::path& group : control_groups("memory")) {
        // The page cache counts against a group too, but gives way.
        const double held =
            number_in(group / "memory.stat", "anon")
                .value_or(number_in(group / "memory.stat", "total_rss").value_or(0));
        for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
            bytes = std::min(bytes, number_in(group / file).value_or(unlimited) - held);
        }
    }
    return bytes;
}

void require_memory(const Communicator& ranks, double bytes, const std::string& purpose) {
    const std::vector<double> needs = ranks.node().all_gather(bytes);
    ranks.agree([&] {
        const auto refuse = [&](double need, const std::string& where, double room) {
            throw InputError(fmt::format(
                "not enough memory: {} needs {} {}, but only {} is available. Spread it over more "
                "nodes, or make the model or the batch smaller",
                purpose, format_bytes(need), where, format_bytes(std::max(room, 0.0))));
        };
        double total = 0;
        for (const double need : needs) total += need;
        const double room = available_memory();
        if (total > room)
            refuse(total, "on a node with " + counted(std::ssize(needs), "rank"), room);
        rlimit limit{};
        if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
        const double left = static_cast<double>(limit.rlim_cur) -
                            number_in("/proc/self/status", "VmSize:").value_or(0) * 1024;
        if (bytes > left) refuse(bytes, "on a rank under ulimit -v", left);
    });
}

Index peak_memory() {
    return static_cast<Index>(number_in("/proc/self/status", "VmHWM:").value_or(0)) * 1024;
}

}  // namespace ganglion
