/* Every option's value. */
#pragma once
#include "base/json.h"
#include "device/count_steps.h"
#include "device/cpu/cpu.h"
#include "runtime/read_options.h"

/* What a session keeps. */
typedef enum {
    SB_KEEP_AUTO,
    SB_KEEP_FLOAT32,
    SB_KEEP_FLOAT16,
    SB_KEEP_E4M3FN,
    SB_KEEP_INT8,
    SB_KEEP_NONE
} sb_cached_format;

/* Planes along the beam, from the specimen's mid-depth. */
typedef struct {
    double from_nm, step_nm;
    int count; /* 0 for none */
} sb_depths;

/* Zero, or empty, for what is chosen from the data. */
typedef struct {
    double thickness_nm, update_step;
    int slices, modes, passes, grid, detector_bin;
    char checkpoint[4096];
} sb_multislice_options;

struct sb_options {
    sb_device_kind device;
    sb_cpu_level cpu_level;
    int threads;         /* 0 for every core */
    size_t memory_bytes; /* 0 for a share of what is free */

    sb_read_options read;
    sb_bad_pixels bad_pixels;
    bool no_descan;

    sb_optics given;       /* by the options themselves, held lens terms included */
    sb_optics calibration; /* from a file or an earlier result */
    char calibration_unknown_keys[256];
    bool step_fills_only; /* the given step is used only where the file has none */
    double step_factor;
    bool no_fit, no_tilt;
    int order;

    sb_region region; /* all zero for the whole scan */
    sb_method method;
    int upsample;    /* 0 for auto */
    double strength; /* 0 for auto */
    sb_depths depths;
    bool loss;
    double low_pass_A; /* 0 for none */
    sb_cached_format spectra;
    sb_multislice_options multislice;

    double pause; /* between the scans of a series, as a multiple of one's time */
    bool keep_all;

    char typed[8192]; /* the options that were set, for the record: name, NUL, value, NUL, and so on */
};

/* A copy of the options, or the defaults for NULL. */
sb_options sb_options_or_defaults(const sb_options *options);
/* Takes back an option, but not "calibration" or "hold". */
sb_status sb_options_unset(sb_options *options, const char *name, sb_error *err);
/* The name of an option that was set and that only multislice reads, or NULL. A checkpoint does not count. */
const char *sb_options_for_multislice(const sb_options *options);
/* Drops the options that the method cannot use. */
void sb_options_choose_method(sb_options *options, sb_method method);
/* Those that were set, as a JSON object of their values as typed; a switch that is on is true. */
json_t *sb_options_json(const sb_options *options);
