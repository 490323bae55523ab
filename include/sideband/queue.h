/* Batches and watched folders. */
#ifndef SIDEBAND_QUEUE_H
#define SIDEBAND_QUEUE_H

#include "context.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Each scan gets a result folder under one output folder. All state is on disk, so any number of processes may share
 * that folder, and be killed at any moment. Here the options "step" and "scan" fill only what a file lacks. */

/* The path of the scan's result folder, which is the same on every call. It is `out`/NAME for NAME_master.h5 or
 * NAME.mib, and something longer if that name is taken. The scan need not be whole yet. Makes `out` if need be. */
SB_API sb_status sb_queue_place(const char *out, const char *path, sb_bytes *folder, sb_error *err);
/* Finds the scans that a queue would among these files and folders, which end with NULL, and places each. `found` gets
 * each scan's path and then its folder's, with a zero after every one. */
SB_API sb_status sb_queue_find(sb_context *context, const char *const *paths, const char *out,
                               const sb_options *options, sb_bytes *found, sb_error *err);
/* Records why a scan failed, for the summary; or with NULL, that it no longer does. */
SB_API sb_status sb_queue_note_failure(const char *folder, const char *reason, sb_error *err);
/* Reconstructs a scan into its folder, which appears whole, and records any failure. It is skipped if the folder holds
 * a result of its files as they are now and of these options. Any other result moves to FOLDER.1, FOLDER.2 and on. */
SB_API sb_status sb_queue_run(sb_context *context, const char *path, const sb_options *options, const char *folder,
                              bool *skipped, sb_error *err);
/* Writes summary.csv and contact_sheet.html in `out`, of each scan that has a place. `rows` is NULL, or gets them as a
 * JSON array of objects whose "state" is "done", "failed" or "waiting". */
SB_API sb_status sb_queue_summarize(const char *out, sb_bytes *rows, sb_error *err);

/* ---- A queue, which finds scans and works through them ---- */

typedef struct sb_queue sb_queue;

typedef enum {
    SB_QUEUE_ABSENT, /* it has gone, or turned out to be no scan of its own */
    SB_QUEUE_WAITING,
    SB_QUEUE_QUEUED,
    SB_QUEUE_RUNNING,
    SB_QUEUE_DONE,
    SB_QUEUE_FAILED,
} sb_queue_state;

typedef struct {
    sb_queue_state state;
    bool skipped;                  /* it was done already */
    char path[4096], folder[4096]; /* the folder is empty until it has one */
    sb_error reason;               /* why it waits or failed */
    double took_s;                 /* of its last run */
} sb_queue_item;

typedef struct {
    const char *const *paths; /* scans, and folders to search, ending with NULL */
    const char *out;
    /* Goes on until it is cancelled, waits for scans to be whole, takes the newest first, and skips a finished scan
     * whatever options it was made with. */
    bool watch;
    double settle_s; /* how long a watched scan must be unchanged, where its files cannot show that it is whole */
    /* If not NULL, hears of each scan that is done or fails, or has waited for settle_s, on the working thread. `facts`
     * is its object of sb_queue_json(). */
    void (*tell)(void *user, const sb_queue_item *item, const char *facts);
    void *user;
} sb_queue_plan;

/* The plan's strings must outlive the queue. */
SB_API sb_status sb_queue_create(const sb_queue_plan *plan, const sb_options *options, sb_queue **queue, sb_error *err);
/* Works on this thread until no scan is left, or the context's progress callback cancels. Call it once. Each fit starts
 * from the last trusted one. A scan that fails does not fail the call. */
SB_API sb_status sb_queue_work(sb_queue *queue, sb_context *context, sb_error *err);
SB_API void sb_queue_destroy(sb_queue *queue);

/* Any thread may make the calls below, at any time. */

/* The queue's state, and the scans changed after revision `since`, as JSON: see docs/internals/protocols.md. */
SB_API sb_status sb_queue_json(sb_queue *queue, uint64_t since, sb_bytes *text, sb_error *err);
/* Scans are numbered from 0; false past the last. */
SB_API bool sb_queue_item_at(sb_queue *queue, size_t id, sb_queue_item *item);
/* Sets options for the scans to come, all or none. A NULL value takes one back. Scans that failed are tried again. */
SB_API sb_status sb_queue_change(sb_queue *queue, size_t count, const char *const *names, const char *const *values,
                                 sb_error *err);
/* A copy of the options for the scans to come, which the caller owns. */
SB_API sb_status sb_queue_options(sb_queue *queue, sb_options **options, sb_error *err);

#ifdef __cplusplus
}
#endif

#endif
