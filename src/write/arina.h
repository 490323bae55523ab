/* Writes a scan as an Arina does: X_master.h5, data files of one bitshuffle+LZ4 chunk a frame, and the sidecar X.h5. */
#pragma once
#include "base/host.h"

/* Makes frames first to first + count - 1, contiguous and in this machine's byte order. Several threads call it at
 * once, as tasks of sb_parallel(), for batches that start in order. */
typedef sb_status (*sb_frame_maker)(void *user, size_t first, size_t count, int worker, void *out, sb_error *err);

typedef struct {
    sb_scan_info info;      /* its recorded voltage, semiangle and steps are written where known */
    const uint8_t *flagged; /* a byte for each detector pixel, for the pixel mask; may be NULL */
    bool shape_is_guess;    /* the scan's shape is then left out */
    sb_frame_maker make;
    sb_status (*verify)(void *user, sb_error *err); /* has the last word before the files appear; may be NULL */
    void *user;
    size_t batch_frames; /* batches start at multiples of this and are no longer; 0 lets the writer choose */
    const char *stage;   /* for sb_report() */
    bool overwrite;
    const char *const *inputs; /* as in sb_target */
} sb_scan_output;

/* `path` ends in _master.h5. All files appear at the end, the master last, or none does. */
sb_status sb_arina_write(sb_host *host, const char *path, const sb_scan_output *output, sb_error *err);
/* The same with no `make`: the set has one data file, with room for so many frames and none in it. A scan's shape of
 * zero is unknown. */
sb_status sb_arina_begin(sb_host *host, const char *path, const sb_scan_output *output, size_t frames, sb_error *err);
