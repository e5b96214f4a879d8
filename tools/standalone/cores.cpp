// Replaces src/machine/cores.cpp, which needs hwloc. Each hardware thread counts as a core.

#include "machine/cores.hpp"

#include <sched.h>

namespace ganglion {

Cores allowed_cores(pid_t process) {
    cpu_set_t binding;
    Cores cores;
    if (sched_getaffinity(process, sizeof(binding), &binding) != 0) return cores.set(0);
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) cores.set(cpu, CPU_ISSET(cpu, &binding));
    return cores;
}

}  // namespace ganglion
