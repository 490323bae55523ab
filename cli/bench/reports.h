/* Benchmark reports, as JSON: what they were measured on, and reading, comparing and merging them. */
#pragma once
#include <jansson.h>

#include "cli.h"

/* The processor time used so far, by all processes and by this one. */
typedef struct {
    double wall_s, all_s, own_s;
} bench_usage;

bench_usage bench_usage_now(void);
/* Adds the processor, the commit, and warnings of other work since `start`. */
void bench_describe_machine(json_t *report, bench_usage start);
/* A file name for this hardware's baseline. */
void bench_baseline_name(const json_t *report, char *name, size_t bytes);

sb_status bench_load(const char *path, json_t **report, sb_error *err);
sb_status bench_save(const json_t *report, const sb_target *target, sb_error *err);
void bench_print(const json_t *report);
/* Prints each stage beside the baseline's, and fails if any is worse. `tolerances` is like "load_all=0.5,spectra=0.3".
 */
sb_status bench_compare(const json_t *report, const json_t *baseline, const char *tolerances, sb_error *err);
/* Gives each of the first report's figures the median of all. */
sb_status bench_merge(json_t *const *reports, size_t count, sb_error *err);
