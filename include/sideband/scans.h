#ifndef SIDEBAND_SCANS_H
#define SIDEBAND_SCANS_H

#include "core.h"

/* ---- Scans ---- */

typedef enum {
    SB_UINT8,
    SB_UINT16,
    SB_UINT32,
    SB_UINT64,
    SB_INT8,
    SB_INT16,
    SB_INT32,
    SB_INT64,
    SB_FLOAT32,
    SB_FLOAT64,
} sb_type;

SB_API size_t sb_type_bytes(sb_type type);
/* NumPy's name for the type. */
SB_API const char *sb_type_name(sb_type type);

typedef struct {
    int scan[2], detector[2];
    sb_type type;
    sb_optics recorded;  /* what the file says; the rest is unknown */
    bool step_uncertain; /* the recorded scan step is shown, but not used */
} sb_scan_info;

/* Reads the metadata only, and checks that all frames are there. The caller owns *scan until sb_scan_close(). */
SB_API sb_status sb_scan_open(sb_context *context, const char *path, const sb_options *options, sb_scan **scan,
                              sb_error *err);

/* Frames that the caller holds, in this machine's byte order. */
typedef struct {
    sb_scan_info info;
    const void *frames; /* all of them, contiguous; or NULL to have `read` called, by one thread at a time */
    sb_status (*read)(void *user, size_t first_frame, size_t frames, void *out, sb_error *err);
    void *user;
} sb_frame_source;

/* The source's memory must outlive the scan. */
SB_API sb_status sb_scan_wrap(sb_context *context, const sb_frame_source *source, const sb_options *options,
                              sb_scan **scan, sb_error *err);
SB_API const sb_scan_info *sb_scan_describe(const sb_scan *scan);
/* The same and where each value came from, as JSON that the scan owns. */
SB_API const char *sb_scan_json(const sb_scan *scan);
SB_API void sb_scan_close(sb_scan *scan);

#endif
