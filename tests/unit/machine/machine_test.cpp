#include "machine/machine.hpp"

#include <sched.h>
#include <sys/resource.h>

#include <cmath>

#include "machine/cores.hpp"
#include "tests/support/temporary_folder.hpp"

namespace ganglion::testing {

BOOST_FIXTURE_TEST_SUITE(machine_limits, TemporaryFolder)

BOOST_AUTO_TEST_CASE(a_system_with_no_files_sets_no_limit) {
    BOOST_TEST(std::isinf(core_quota(root)));
    BOOST_TEST(std::isinf(free_node_memory(root)));
}

BOOST_AUTO_TEST_CASE(the_tightest_version_1_quota_holds) {
    put("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job/step\n0::/\n");
    const auto set = [&](const Path& group, const char* quota) {
        put("sys/fs/cgroup/cpu" / group / "cpu.cfs_quota_us", quota);
        put("sys/fs/cgroup/cpu" / group / "cpu.cfs_period_us", "100000\n");
    };
    set("", "-1\n");
    set("other", "100000\n");
    BOOST_TEST(std::isinf(core_quota(root)));
    set("job", "250000\n");
    set("job/step", "400000\n");
    BOOST_TEST(core_quota(root) == 2.5);
}

BOOST_AUTO_TEST_CASE(the_tightest_version_2_quota_holds) {
    put("proc/self/cgroup", "0::/job:7/step\n");
    put("sys/fs/cgroup/job:7/step/cpu.max", "max 100000\n");
    BOOST_TEST(std::isinf(core_quota(root)));
    put("sys/fs/cgroup/job:7/cpu.max", "150000 50000\n");
    BOOST_TEST(core_quota(root) == 3);
}

BOOST_AUTO_TEST_CASE(shared_memory_counts_against_a_group_and_cached_files_do_not) {
    put("proc/meminfo", "MemTotal: 100 kB\nMemAvailable: 50 kB\n");
    BOOST_TEST(free_node_memory(root) == 50 * 1024);
    put("proc/self/cgroup", "0::/job\n");
    put("sys/fs/cgroup/job/memory.max", "10000\n");
    put("sys/fs/cgroup/job/memory.stat", "anon 1000\nfile 7000\nshmem 200\n");
    BOOST_TEST(free_node_memory(root) == 8800);
    put("proc/self/cgroup", "3:memory:/job\n");
    put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9000\n");
    put("sys/fs/cgroup/memory/job/memory.stat",
        "rss 1\nshmem 2\ntotal_cache 7000\ntotal_rss 1000\ntotal_shmem 300\n");
    BOOST_TEST(free_node_memory(root) == 7700);
}

BOOST_AUTO_TEST_CASE(ulimit_bounds_the_available_memory) {
    for (const auto kind : {RLIMIT_AS, RLIMIT_DATA}) {
        rlimit before{};
        getrlimit(kind, &before);
        const rlimit lowered{std::min(before.rlim_cur, rlim_t{1} << 46U), before.rlim_max};
        BOOST_REQUIRE(setrlimit(kind, &lowered) == 0);
        const double room = free_address_space();
        setrlimit(kind, &before);
        BOOST_TEST(room < static_cast<double>(lowered.rlim_cur));
    }
}

BOOST_AUTO_TEST_CASE(omp_stacksize_sets_the_size_of_a_stack) {
    for (const auto& [setting, bytes] :
         {std::pair{"512", 512 << 10}, {" 3 m ", 3 << 20}, {"1G", 1 << 30}, {"70000B", 70000}}) {
        setenv("OMP_STACKSIZE", setting, 1);
        BOOST_TEST(thread_stack_bytes() == bytes);
    }
    unsetenv("OMP_STACKSIZE");
    BOOST_TEST(thread_stack_bytes() >= 1 << 16);
}

BOOST_AUTO_TEST_CASE(a_pinned_thread_has_one_of_the_cores_that_it_had) {
    const Cores all = allowed_cores(0);
    cpu_set_t before;
    cpu_set_t pinned;
    BOOST_REQUIRE(sched_getaffinity(0, sizeof(before), &before) == 0);
    CPU_ZERO(&pinned);
    CPU_SET(sched_getcpu(), &pinned);
    BOOST_REQUIRE(sched_setaffinity(0, sizeof(pinned), &pinned) == 0);
    const Cores one = allowed_cores(0);
    sched_setaffinity(0, sizeof(before), &before);
    BOOST_TEST(one.count() == 1U);
    BOOST_TEST((one & all).count() == 1U);
    BOOST_TEST(static_cast<int>(all.count()) <= CPU_COUNT(&before));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace ganglion::testing
