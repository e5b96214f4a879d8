// hwloc knows neither quotas nor free memory, so these come from the kernel's own files.

#include "machine/machine.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <sstream>

namespace ganglion {
namespace {

constexpr double unlimited = std::numeric_limits<double>::infinity();

/// The number after the word `key` in a file, or the number that the file starts with.
std::optional<double> number_in(const Path& file, const std::string& key = "") {
    std::ifstream stream(file);
    for (std::string word; word != key && stream >> word;) {
    }
    double value = 0;
    return stream >> value ? std::optional(value) : std::nullopt;
}

double own_bytes(const std::string& key) {
    return number_in("/proc/self/status", key).value_or(0) * 1024;
}

/// The folders of this process's control group and of those above it, in cgroup version 2 and
/// under a version 1 controller. Each line of /proc/self/cgroup is "ID:CONTROLLER,...:/PATH".
std::vector<Path> control_groups(const Path& root, const std::string& controller) {
    std::vector<Path> folders;
    std::ifstream stream(root / "proc/self/cgroup");
    for (std::string id, names, path; std::getline(stream, id, ':') &&
                                      std::getline(stream, names, ':') &&
                                      std::getline(stream, path);) {
        if (!names.empty() && ("," + names + ",").find("," + controller + ",") == names.npos)
            continue;
        folders.push_back(root / "sys/fs/cgroup" / (names.empty() ? "" : controller));
        for (const Path& part : Path(path).relative_path())
            folders.push_back(folders.back() / part);
    }
    return folders;
}

}  // namespace

double core_quota(const Path& root) {
    double cores = unlimited;
    for (const Path& group : control_groups(root, "cpu")) {
        // "No quota" is -1 in version 1, and "max" in version 2, which has both numbers in cpu.max.
        double quota = number_in(group / "cpu.cfs_quota_us").value_or(-1);
        double period = number_in(group / "cpu.cfs_period_us").value_or(0);
        std::ifstream(group / "cpu.max") >> quota >> period;
        if (quota > 0 && period > 0) cores = std::min(cores, quota / period);
    }
    return cores;
}

double free_node_memory(const Path& root) {
    double bytes = number_in(root / "proc/meminfo", "MemAvailable:").value_or(unlimited) * 1024;
    for (const Path& group : control_groups(root, "memory")) {
        // The kernel can drop cached files to make room, but not private or shared memory. The
        // "total_" keys are those of version 1.
        const auto used = [&](const char* total_key, const char* key) {
            const Path file = group / "memory.stat";
            return number_in(file, total_key).value_or(number_in(file, key).value_or(0));
        };
        const double held = used("total_rss", "anon") + used("total_shmem", "shmem");
        for (const char* file : {"memory.max", "memory.limit_in_bytes"})
            bytes = std::min(bytes, number_in(group / file).value_or(unlimited) - held);
    }
    return std::max(bytes, 0.0);
}

double free_address_space() {
    double bytes = unlimited;
    for (const auto& [kind, key] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
        rlimit limit{};
        if (getrlimit(kind, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
            bytes = std::min(bytes, static_cast<double>(limit.rlim_cur) - own_bytes(key));
    }
    return std::max(bytes, 0.0);
}

double available_memory() { return std::min(free_node_memory(), free_address_space()); }

double thread_stack_bytes() {
    // OMP_STACKSIZE is a number and one of the units B, K (the default), M and G.
    const char* setting = std::getenv("OMP_STACKSIZE");
    double size = 0;
    char unit = 'K';
    std::istringstream(setting == nullptr ? "" : setting) >> size >> unit;
    const std::size_t power = std::string_view("BbKkMmGg").find(unit) / 2;
    if (size > 0 && power < 4) return size * std::pow(1024.0, power);
    pthread_attr_t defaults;
    std::size_t bytes = 0;
    pthread_attr_init(&defaults);
    pthread_attr_getstacksize(&defaults, &bytes);
    pthread_attr_destroy(&defaults);
    return static_cast<double>(bytes);
}

Index peak_memory() { return static_cast<Index>(own_bytes("VmHWM:")); }

std::string host_name() {
    if (const char* name = std::getenv("SLURMD_NODENAME")) return name;
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    return name.data();
}

}  // namespace ganglion
