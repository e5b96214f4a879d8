// The only file that calls hwloc, so that a build without libraries can replace it.

#include "machine/cores.hpp"

#include <hwloc.h>

#include <memory>

#include <ganglion/error.hpp>

namespace ganglion {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

Topology load_topology() {
    hwloc_topology_t handle = nullptr;
    if (hwloc_topology_init(&handle) != 0) throw RunError("hwloc cannot start");
    Topology topology(handle, hwloc_topology_destroy);
    hwloc_topology_set_all_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(handle, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    // Ranks in different control groups must give a core the same number.
    hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
    if (hwloc_topology_load(handle) != 0) throw RunError("hwloc cannot find this node's cores");
    return topology;
}

}  // namespace

Cores allowed_cores(pid_t process) {
    static const Topology loaded = load_topology();
    hwloc_topology_t topology = loaded.get();
    const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> binding(
        hwloc_bitmap_alloc(), hwloc_bitmap_free);
    hwloc_get_proc_cpubind(topology, process, binding.get(), HWLOC_CPUBIND_THREAD);
    const int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    Cores cores;
    hwloc_obj_t core = nullptr;
    while ((core = hwloc_get_next_obj_covering_cpuset_by_depth(topology, binding.get(), depth,
                                                               core)) != nullptr)
        cores.set(core->logical_index % cores.size());
    return cores.any() ? cores : cores.set(0);
}

}  // namespace ganglion
