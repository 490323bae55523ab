/* What the benchmark's stages share. */
#pragma once
#include "detector/scan.h"
#include "stages/benchmark.h"

enum { SB_DRAG_STEPS = 100 };

typedef struct {
    const sb_bench_plan *plan;
    sb_options options;
    sb_progress progress;
    void *user;
    sb_context *context;
    sb_device *device;
    sb_scan *scan;
    sb_optics optics;     /* as fitted */
    double spectra_bytes; /* of the bright-field pixels, as float32 */
    double bytes_per_s;   /* of a streaming read on the device */
    json_t *report;
} sb_bench;

typedef struct {
    const char *name;
    /* Step 0 warms up, and is not timed. Nor is `prepare`, which runs before each step if there is one. */
    sb_status (*run)(sb_bench *, void *state, int step, sb_error *);
    sb_status (*prepare)(sb_bench *, void *state, int step, sb_error *);
    void *state;
    double bytes; /* that one step must read at least; 0 if no floor applies */
    int steps;    /* 0 for the plan's repeats */
} sb_bench_stage;

/* Whether the plan has any stage whose name begins so. */
bool sb_bench_wants(const sb_bench *bench, const char *beginning);
/* Adds the stage to the report, if the plan has it. */
sb_status sb_bench_time(sb_bench *bench, sb_bench_stage stage, sb_error *err);
/* Sets a key of a stage that was timed, and takes the value. */
void sb_bench_note(sb_bench *bench, const char *stage, const char *key, json_t *value);
/* Starts afresh with a new context and the scan opened. */
sb_status sb_bench_open(sb_bench *bench, const sb_options *options, sb_error *err);
double sb_bench_counts_bytes(const sb_bench *bench);

/* The groups of stages. Each finds the scan open; the job's comes first, and sets the optics. */
sb_status sb_bench_job(sb_bench *bench, sb_error *err);
sb_status sb_bench_images(sb_bench *bench, sb_error *err);
sb_status sb_bench_interaction(sb_bench *bench, sb_error *err);
sb_status sb_bench_narrow(sb_bench *bench, sb_error *err);
/* These take long, and not every scan suits them, so they run only if the plan names them. */
sb_status sb_bench_long_jobs(sb_bench *bench, sb_error *err);
/* The `run` of one of those. Its state is the listener's options. */
sb_status sb_bench_live(sb_bench *bench, void *options, int step, sb_error *err);
