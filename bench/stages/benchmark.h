/* The stages of `sideband bench run`. They time the library's insides, so they are linked with its objects. */
#pragma once
#include "sideband.h"

typedef struct {
    const char *path;    /* of the scan */
    const char *only;    /* beginnings of stages' names, with commas between; NULL for all */
    const char *scratch; /* a folder for the whole job's result, which is replaced. Long jobs write beside it */
    int repeats;         /* of each stage, after one to warm up; drags take 100 steps */
} sb_bench_plan;

/* Times every stage with contexts of its own, and gives the report as JSON. `progress` may be NULL. */
SB_API sb_status sb_benchmark(const sb_bench_plan *plan, const sb_options *options, sb_progress progress, void *user,
                              sb_bytes *report, sb_error *err);
