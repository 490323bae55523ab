#include "base/system.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "queue/index.h"
#include "support/devices.h"

#ifdef __linux__
#include <fcntl.h>

static const double MIB = 1 << 20;

static int make_root(void **state)
{
    return (*state = strdup("/tmp/sideband-groups-XXXXXX")) && mkdtemp(*state) ? 0 : -1;
}

static int remove_root(void **state)
{
    sb_remove_tree(AT_FDCWD, *state);
    free(*state);
    return 0;
}

static void put(const char *root, const char *name, const char *text)
{
    char path[512];
    snprintf(path, sizeof path, *name == '/' ? "%s%s" : "%s/sys/fs/cgroup/%s", root, name);
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
}

static void slurm_limits_the_job_above_our_step_in_version_1(void **state)
{
    const char *root = *state;
    put(root, "/proc/self/cgroup", "9:cpuset:/other\n5:cpu,cpuacct:/slurm/job/step\n4:memory:/slurm/job/step\n0::/");
    put(root, "memory/memory.limit_in_bytes", "9223372036854771712");
    put(root, "memory/slurm/job/step/memory.limit_in_bytes", "9223372036854771712");
    put(root, "memory/slurm/job/memory.limit_in_bytes", "104857600");
    put(root, "memory/slurm/job/memory.stat", "total_cache 52428800\ntotal_rss 10485760\ntotal_rss_huge 0");
    put(root, "cpu,cpuacct/slurm/job/step/cpu.cfs_quota_us", "-1");
    put(root, "cpu,cpuacct/slurm/job/step/cpu.cfs_period_us", "100000");
    assert_true(sb_group_room_bytes(root) == 90 * MIB && isnan(sb_group_cores(root)));
    put(root, "cpu,cpuacct/slurm/job/cpu.cfs_quota_us", "125000");
    put(root, "cpu,cpuacct/slurm/job/cpu.cfs_period_us", "50000");
    assert_true(sb_group_cores(root) == 3);
}

static void a_container_sees_its_own_group_at_the_top(void **state)
{
    const char *root = *state;
    put(root, "/proc/self/cgroup", "5:cpuacct,cpu:/docker/a:b\n4:memory:/docker/a:b");
    put(root, "memory/memory.stat", "hierarchical_memory_limit 33554432\ntotal_rss 0");
    put(root, "cpu/cpu.cfs_quota_us", "20000");
    put(root, "cpu/cpu.cfs_period_us", "100000");
    assert_true(sb_group_room_bytes(root) == 32 * MIB && sb_group_cores(root) == 1);
}

static void the_tightest_level_holds_in_version_2(void **state)
{
    const char *root = *state;
    assert_true(isnan(sb_group_room_bytes(root)) && isnan(sb_group_cores(root)));
    put(root, "/proc/self/cgroup", "0::/job/step");
    put(root, "job/step/memory.max", "max");
    put(root, "job/step/cpu.max", "max 100000");
    assert_true(isnan(sb_group_room_bytes(root)) && isnan(sb_group_cores(root)));
    put(root, "job/memory.max", "67108864");
    put(root, "job/memory.stat", "anon 1048576\nanon_thp 0");
    put(root, "job/cpu.max", "400000 100000");
    put(root, "cpu.max", "200000 100000");
    assert_true(sb_group_room_bytes(root) == 63 * MIB && sb_group_cores(root) == 2);
    put(root, "job/step/memory.high", "8388608");
    assert_true(sb_group_room_bytes(root) == 8 * MIB);
}
#endif

static void there_is_a_core_and_some_memory(void **state)
{
    assert_true(sb_usable_cores() >= 1 && sb_free_memory_bytes() > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(there_is_a_core_and_some_memory),
#ifdef __linux__
        cmocka_unit_test_setup_teardown(slurm_limits_the_job_above_our_step_in_version_1, make_root, remove_root),
        cmocka_unit_test_setup_teardown(a_container_sees_its_own_group_at_the_top, make_root, remove_root),
        cmocka_unit_test_setup_teardown(the_tightest_level_holds_in_version_2, make_root, remove_root),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
