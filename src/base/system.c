#define _GNU_SOURCE /* NOLINT: for sched_getaffinity */
#include "base/system.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/option.h"

#ifdef __linux__

/* The first line of the file that starts with `key`, read as up to two numbers after it. NaN for those it lacks. */
static void numbers_in(const char *folder, const char *name, const char *key, double numbers[2])
{
    char path[2 * PATH_MAX], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    bool found = false;
    while (file && !found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    if (file)
        fclose(file);
    const char *rest = found ? line + strlen(key) : NULL;
    for (int i = 0; i < 2; i++)
        if (!rest || !(rest = sb_read_number(rest, &numbers[i])))
            numbers[i] = NAN;
}

static double number_in(const char *folder, const char *name, const char *key)
{
    double numbers[2];
    numbers_in(folder, name, key, numbers);
    return numbers[0];
}

/* Each of these reads one control group, in version 1's files or version 2's. NaN is no limit. */
typedef double group_limit(const char *folder);

/* Cached files count as free. */
static double room_bytes(const char *folder)
{
    const double old_limit = fmin(number_in(folder, "memory.limit_in_bytes", ""),
                                  number_in(folder, "memory.stat", "hierarchical_memory_limit "));
    const double limit = fmin(number_in(folder, "memory.max", ""), number_in(folder, "memory.high", ""));
    return fmin(old_limit - fmax(0, number_in(folder, "memory.stat", "total_rss ")),
                limit - fmax(0, number_in(folder, "memory.stat", "anon ")));
}

static double quota_cores(const char *folder)
{
    double quota_us[2];
    numbers_in(folder, "cpu.max", "", quota_us);
    const double old = number_in(folder, "cpu.cfs_quota_us", "") / number_in(folder, "cpu.cfs_period_us", "");
    return old > 0 ? old : quota_us[0] / quota_us[1];
}

/* A container may see its own group at the mount point, and nothing of the path to it, so all levels are tried. */
static double tightest_upwards(const char *mount, const char *group, group_limit *limit_of)
{
    char folder[2 * PATH_MAX - 64];
    double tightest = NAN;
    snprintf(folder, sizeof folder, "%s%s", mount, strcmp(group, "/") == 0 ? "" : group);
    for (char *end = folder + strlen(folder); end >= folder + strlen(mount); end = strrchr(folder, '/')) {
        *end = '\0';
        tightest = fmin(tightest, limit_of(folder));
    }
    return tightest;
}

static bool is_listed(const char *name, const char *list)
{
    char padded_name[32], padded_list[256];
    snprintf(padded_name, sizeof padded_name, ",%s,", name);
    snprintf(padded_list, sizeof padded_list, ",%s,", list);
    return strstr(padded_list, padded_name);
}

/* Over our control groups and their parents. A line of the list is ID:CONTROLLERS:PATH, with no controllers in version
 * 2. Version 1 mounts each set of them under its own name, or under that of one of them. */
static double tightest_limit(const char *root, const char *controller, group_limit *limit_of)
{
    char line[PATH_MAX], mount[PATH_MAX];
    double tightest = NAN;
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(line, "re");
    while (groups && fgets(line, sizeof line, groups)) {
        char *group = line;
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (!group || (*controllers && !is_listed(controller, controllers)))
            continue;
        group[strcspn(group, "\n")] = '\0';
        for (int alone = 0; alone <= (strchr(controllers, ',') != NULL); alone++) {
            snprintf(mount, sizeof mount, "%s/sys/fs/cgroup/%s", root, alone ? controller : controllers);
            tightest = fmin(tightest, tightest_upwards(mount, group, limit_of));
        }
    }
    if (groups)
        fclose(groups);
    return tightest;
}

double sb_group_room_bytes(const char *root)
{
    return tightest_limit(root, "memory", room_bytes);
}

double sb_group_cores(const char *root)
{
    return ceil(tightest_limit(root, "cpu", quota_cores));
}

int sb_usable_cores(void)
{
    cpu_set_t set;
    const long cores = sched_getaffinity(0, sizeof set, &set) == 0 ? CPU_COUNT(&set) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)fmax(1, fmin((double)cores, sb_group_cores("")));
}

size_t sb_free_memory_bytes(void)
{
    const double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    const double available = 1024 * number_in("/proc", "meminfo", "MemAvailable:");
    return (size_t)fmax(0, fmin(fmin(installed, available), sb_group_room_bytes("")));
}

#else

int sb_usable_cores(void)
{
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

/* macOS keeps nearly all memory in use and compresses it on demand, so its count of free pages says little. */
size_t sb_free_memory_bytes(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / 3 * 2;
}

#endif
