/* Images of one size, kept in a temporary file so that any number of them takes no memory. */
#pragma once
#include <stdio.h>

#include "base/error.h"

typedef struct {
    FILE *file; /* NULL while it is closed */
    size_t count, pixels;
} sb_spool;

/* The images start as zeros. Close the spool whether or not this fails. */
sb_status sb_spool_open(sb_spool *spool, size_t count, size_t pixels, sb_error *err);
sb_status sb_spool_put(const sb_spool *spool, size_t index, const float *values, sb_error *err);
/* Any number of threads may read at once. */
sb_status sb_spool_get(const sb_spool *spool, size_t index, float *values, sb_error *err);
void sb_spool_close(sb_spool *spool);
