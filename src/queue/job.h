#pragma once
#include "base/error.h"

typedef struct {
    const char *path, *folder;
    const sb_options *options;
    bool any_options;   /* a result that was made with others counts as finished */
    uint64_t stamp;     /* of the files when they were judged whole, or 0 */
    int lock;           /* from sb_index_lock() */
    sb_optics *trusted; /* NULL, or the last trusted fit, which this one starts from and may replace */
    /* NULL, or sees the result before it is saved, and may add to it. */
    sb_status (*amend)(void *user, sb_result *result, sb_error *err);
    void *user;
} sb_queue_job;

/* A copy in which the step and the shape fill only what a file lacks. */
sb_options sb_options_for_many(const sb_options *options);
/* Whether the folder holds a whole result, made from the scan's files as they are now and with these options, or with
 * any for NULL. The device, threads and memory do not count. */
bool sb_queue_is_finished(const sb_scan *scan, const sb_options *options, const char *folder);
/* Reconstructs a scan that is open, and saves the result. */
sb_status sb_queue_job_process(sb_context *context, sb_scan *scan, const sb_queue_job *job, sb_error *err);
/* Reconstructs the scan into its folder unless it is finished. Files that change meanwhile give SB_INCOMPLETE. */
sb_status sb_queue_job_run(sb_context *context, const sb_queue_job *job, bool *skipped, sb_error *err);
