/* A queue has three threads. The poller lists the folders, judges each scan and reads ahead; the caller's reconstructs;
 * and a third keeps the summary. A queue with a feeder has no poller. */
#pragma once
#include <pthread.h>

#include "queue/job.h"
#include "queue/listing.h"
#include "runtime/options.h"

enum { SB_MOST_SCANS = 100000 };

/* Where a scan stands. */
typedef struct {
    sb_queue_state state;
    char reason[sizeof(sb_error)];
    bool skipped;
    bool worth_telling;
    sb_stamp stamp;       /* of its files, when it was last judged */
    uint64_t failed_with; /* that hash and the options' generation, of a failure that would only recur */
    double retry_s;       /* until when */
    int failures;
    double look_s; /* when the poller looks again, even if it sees no change */
} sb_scan_status;

typedef struct {
    char *path;
    /* Under the lock. */
    char *folder; /* NULL until it is claimed */
    sb_scan_status scan_status;
    uint64_t revision, told_revision;
    double took_s;
    /* The poller's own. */
    bool named, present, was_present; /* `named` by the user, and not found in a folder */
    bool preallocated;
    char **files;  /* as last opened, ending with NULL; or NULL */
    uint64_t seen; /* what the listing showed at the last look */
    double changed_s;
} sb_entry;

/* What brings a queue its scans in place of folders. Its calls come on the working thread. */
typedef struct {
    /* May do work of its own, given the last trusted fit. It sets *take if the next scan is to run now. */
    sb_status (*pause)(void *user, const sb_optics *trusted, bool *take, sb_error *err);
    /* In place of sb_queue_job_run(). */
    sb_status (*run)(void *user, sb_queue_job *job, bool *skipped, sb_error *err);
    void *user;
} sb_feeder;

struct sb_queue {
    sb_queue_plan plan;
    sb_feeder feeder; /* all zero for none */
    atomic_bool stopping;
    _Atomic(const char *) stage;
    atomic_int percent;
    atomic_bool computing; /* a scan is running, and has been read */
    pthread_mutex_t lock;
    /* Under the lock. Only the poller or the feeder adds entries, and none is ever removed. */
    sb_options options;
    uint64_t generation; /* of the options */
    uint64_t revision;
    sb_entry **entries;
    size_t count;
    bool surveyed; /* every scan has been judged once */
    sb_status listing_status;
    sb_error listing_problem, summary_problem;
};

sb_status sb_start_thread(pthread_t *thread, void *(*run)(void *), void *argument, sb_error *err);
/* The poller's thread, whose argument is the queue. */
void *sb_poll_folders(void *queue);

/* What the poller judges with. */
typedef struct {
    sb_queue *queue;
    sb_context *context;
    sb_options options;
    uint64_t generation;
    sb_listing listing;
    json_t *ids;             /* of the entries, by path */
    bool steps_are_recorded; /* by the last scan that was taken on */
    /* Of the survey in progress. */
    size_t waiting;
    double survey_s, rechecked_s; /* when it began, and its time on scans that showed no change */
} sb_poller;

/* Lists the folders afresh, adds entries for new scans, and marks those that are present. */
sb_status sb_find_scans(sb_poller *poller, sb_error *err);
/* Opens a scan and updates *scan_status, which is a copy of the entry's. */
void sb_check_readiness(sb_poller *poller, sb_entry *entry, sb_scan_status *scan_status);

/* The options for the scans to come. `generation` may be NULL. */
sb_options sb_queue_current_options(sb_queue *queue, uint64_t *generation);
/* Copies the strings; `folder` may be NULL. */
sb_status sb_queue_add(sb_queue *queue, const char *path, const char *folder, sb_entry **entry, sb_error *err);
void sb_set_status(sb_scan_status *scan_status, sb_queue_state state, const char *reason);
/* Sets the status and notes it in the index. Call it without the lock. With `unless_after`, nothing happens if the
 * entry has changed since that revision. */
void sb_entry_update(sb_queue *queue, sb_entry *entry, const sb_scan_status *scan_status, const uint64_t *unless_after);
/* An entry's object of sb_queue_json(), which the caller owns. Call it with the lock, which it releases before it reads
 * the result's calibration from disk. Keeping those would take 20 KiB a scan. */
json_t *sb_entry_unlock_and_describe(sb_queue *queue, size_t id, sb_queue_item *item);
/* The entry to run next, or queue->count for none. The caller holds the lock. */
size_t sb_queue_next(const sb_queue *queue);

/* How far reading ahead has come. Start with zeros. */
typedef struct {
    const sb_entry *entry;
    uint64_t stamp;
    size_t file, offset, room_bytes;
} sb_ahead;

/* Reads a piece, on the poller's thread. Returns whether there was one. */
bool sb_read_ahead(sb_queue *queue, sb_ahead *ahead);
