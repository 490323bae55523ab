/* What the machine, or the container that we run in, has to spare. */
#pragma once
#include <stddef.h>

int sb_usable_cores(void);
size_t sb_free_memory_bytes(void);

#ifdef __linux__
/* What the process's control groups allow, or NaN for no limit. `root` is put before /proc and /sys, and usually "". */
double sb_group_room_bytes(const char *root);
double sb_group_cores(const char *root);
#endif
