/* What the machine, or the container that we run in, has to spare. */
#pragma once
#include <stddef.h>

int sb_usable_cores(void);
size_t sb_free_memory_bytes(void);
