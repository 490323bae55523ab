#ifndef SIDEBAND_QUEUE_H
#define SIDEBAND_QUEUE_H

#include "core.h"
#include "results.h"

/* ---- Many scans, each with a result folder under one output folder. All state is on disk, so any number of
 * processes may share that folder, and be killed at any moment. Here the option "step" fills only what a file lacks.
 */

/* The path of the scan's result folder, which is the same on every call. It is `out`/NAME for NAME_master.h5 or
 * NAME.mib, and something longer if that name is taken. The scan need not be whole yet. Makes `out` if need be. */
SB_API sb_status sb_queue_place(const char *out, const char *path, sb_bytes *folder, sb_error *err);
/* Whether the folder holds a whole result, made from the scan's files as they are now and with these options, or with
 * any for NULL. The device, threads and memory do not count. */
SB_API bool sb_queue_is_finished(const sb_scan *scan, const sb_options *options, const char *folder);
/* Reconstructs a scan into its folder, which appears whole. An earlier result moves to FOLDER.1, FOLDER.2 and so on.
 * `start` is NULL, or optics for the fit to start from that do not count as an option. The caller owns *result. */
SB_API sb_status sb_queue_process(sb_scan *scan, const sb_options *options, const sb_optics *start, const char *folder,
                                  sb_result **result, sb_error *err);
/* Records why a scan failed, for the summary; or with NULL, that it no longer does. */
SB_API sb_status sb_queue_note_failure(const char *folder, const char *reason, sb_error *err);
/* Opens a scan, processes it unless it is finished, and records any failure. */
SB_API sb_status sb_queue_run(sb_context *context, const char *path, const sb_options *options, const char *folder,
                              bool *skipped, sb_error *err);
/* Writes `out`/summary.csv, with a row for each scan that has a place. `rows` is NULL, or gets them as a JSON array of
 * objects whose "state" is "done", "failed" or "waiting". */
SB_API sb_status sb_queue_summarize(const char *out, sb_bytes *rows, sb_error *err);

#endif
