/* What users say about a file that does not say it itself. All zero is the default. */
#pragma once
#include "base/option.h"

/* How a stored array differs from [scan row][scan column][detector row][detector column]. */
typedef struct {
    bool given, detector_first, scan_swapped, detector_swapped;
} sb_axes;

typedef struct {
    bool given, big_endian;
    sb_type type;
    bool half; /* float16, which is read as float32 */
} sb_stored_type;

typedef struct {
    bool given;
    int value;
} sb_series_index;

typedef struct {
    int scan[2];
    char dataset[1024];
    sb_series_index index;
    int frames_per_position, scan_passes;
    int skip, skip_end, flyback; /* frames before the scan, after it, and after each row */
    bool whole_rows, scan_fills_only, serpentine, keep_order;
    sb_axes axes;

    /* A headerless file. */
    int raw_detector[2];
    sb_stored_type raw_type;
    int raw_offset_bytes, raw_gap_bytes;

    /* What a conversion takes of the detector. */
    sb_region crop;
    int bin;
} sb_read_options;

/* Ends with a row that has no name. */
extern const sb_option_row sb_read_option_rows[];

/* sb_stored_type, from NumPy's name ("uint16") or code (">u2"). */
sb_status sb_parse_stored_type(void *field, const char *text, sb_error *err);
