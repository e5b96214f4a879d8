#include "comm/node.hpp"

#include <omp.h>
#include <unistd.h>

#include <cmath>
#include <numeric>

#include <fmt/format.h>
#include <ganglion/error.hpp>

#include "base/text.hpp"
#include "machine/cores.hpp"
#include "machine/machine.hpp"

namespace ganglion {
namespace {

double fair_share(const Cores& own, const std::vector<Cores>& all) {
    double share = 0;
    for (std::size_t core = 0; core < own.size(); ++core) {
        const auto has_core = [&](const Cores& cores) { return cores[core]; };
        if (own[core])
            share += 1.0 / static_cast<double>(std::count_if(all.begin(), all.end(), has_core));
    }
    return share;
}

}  // namespace

CoreShare share_cores(const Communicator& ranks) {
    const Communicator node = ranks.node();
    Cores own;
    ranks.agree([&] { own = allowed_cores(0); });
    const std::vector<Cores> all = node.all_gather(own);
    const auto count = [](const Cores& cores) { return static_cast<int>(cores.count()); };
    const int in_use = count(std::accumulate(all.begin(), all.end(), Cores(), std::bit_or()));
    // With OMP_PROC_BIND, OpenMP has already pinned this thread to the first of the rank's places.
    const int places = std::max(1, omp_get_num_places());
    const double quota = core_quota();
    double threads = std::min(fair_share(own, all) * places, quota / node.size());
    const char* asked = std::getenv("OMP_NUM_THREADS");
    if (asked != nullptr && std::strtol(asked, nullptr, 10) > 0)
        threads = std::strtod(asked, nullptr);
    // Under mpirun, the parent process may still run on all the cores that the job was given.
    double offered = in_use;
    if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr && places == 1)
        offered = std::min<double>(count(allowed_cores(getppid())), std::ceil(quota));
    return {std::max(1, static_cast<int>(threads + 1e-6)), std::max(count(own), places),
            node.size(), in_use, static_cast<int>(offered)};
}

void require_memory(const Communicator& ranks, double bytes, const std::string& purpose,
                    double untouched) {
    const std::vector<double> needs = ranks.node().all_gather(bytes);
    const auto require = [&](double need, const std::string& where, double room) {
        if (need <= room) return;
        throw InputError(fmt::format(
            "not enough memory: {} needs {} {}, but only {} is available. Spread it over more "
            "nodes, or make the model or the batch smaller",
            purpose, format_bytes(need), where, format_bytes(room)));
    };
    ranks.agree([&] {
        require(std::accumulate(needs.begin(), needs.end(), 0.0),
                "on a node with " + counted(std::ssize(needs), "rank"), free_node_memory());
        require(bytes + untouched, "on a rank under ulimit -v or -d", free_address_space());
    });
}

}  // namespace ganglion
