#define _GNU_SOURCE /* NOLINT: for sched_getaffinity */
#include "base/system.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __linux__

/* The number after `key` on the first line of the file that starts with it; NaN if there is none. */
static double number_in(const char *folder, const char *name, const char *key)
{
    char path[1024], line[256];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "r");
    if (!file)
        return NAN;
    double number = NAN;
    while (isnan(number) && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, strlen(key)) != 0)
            continue;
        char *end = NULL;
        const double read = strtod(line + strlen(key), &end);
        number = end == line + strlen(key) ? NAN : read;
    }
    fclose(file);
    return number;
}

/* The room under the tightest limit of our control group and its parents. Cached files count as free. */
static double control_group_room_bytes(void)
{
    const char *old = "/sys/fs/cgroup/memory";
    double room = number_in(old, "memory.limit_in_bytes", "") - number_in(old, "memory.stat", "total_rss ");
    char folder[768] = "/sys/fs/cgroup", line[512];
    FILE *groups = fopen("/proc/self/cgroup", "r");
    if (!groups)
        return room;
    while (fgets(line, sizeof line, groups))
        if (strncmp(line, "0::", 3) == 0)
            snprintf(folder, sizeof folder, "/sys/fs/cgroup%.*s", (int)strcspn(line + 3, "\n"), line + 3);
    fclose(groups);
    for (char *end = folder + strlen(folder); end > folder; end = strrchr(folder, '/')) {
        *end = '\0';
        room = fmin(room, number_in(folder, "memory.max", "") - number_in(folder, "memory.stat", "anon "));
    }
    return room;
}

int sb_usable_cores(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

size_t sb_free_memory_bytes(void)
{
    const double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    const double available = 1024 * number_in("/proc", "meminfo", "MemAvailable:");
    return (size_t)fmax(0, fmin(fmin(installed, available), control_group_room_bytes()));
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
