#pragma once
#include "base/memory.h"

/* As sb_mask_load(). */
sb_status sb_read_mask(sb_scope *scope, const char *path, const int size[2], uint8_t *mask, sb_error *err);
