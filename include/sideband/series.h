/* Many scans of one place, fitted together, aligned and summed. */
#ifndef SIDEBAND_SERIES_H
#define SIDEBAND_SERIES_H

#include "reconstruct.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One scan or several: a file, a folder of them, or frames that the caller holds. */
typedef struct {
    const char *path;
    const sb_frame_source *frames; /* if the path is NULL */
} sb_series_input;

/* The inputs are in the order of recording, and a folder's scans in that of their names. Each scan is read several
 * times, and only one is in memory at a time. The result's "phase" is the mean of the aligned scans, its optics and
 * other images are the first scan's, and its record has a section "series". The caller owns *result. */
SB_API sb_status sb_reconstruct_series(sb_context *context, const sb_series_input *inputs, size_t count,
                                       const sb_options *options, sb_result **result, sb_error *err);
/* Fills `values` with one aligned scan, of the phase's size. A result that was loaded does not have these. */
SB_API sb_status sb_result_aligned_scan(const sb_result *result, size_t index, float *values, sb_error *err);

#ifdef __cplusplus
}
#endif

#endif
