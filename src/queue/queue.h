/* A queue has two threads. The scout lists the folders, judges each scan and reads ahead; the caller's reconstructs. */
#pragma once
#include <pthread.h>

#include "queue/listing.h"
#include "session/options.h"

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
    double look_s; /* when the scout looks again, even if it sees no change */
} sb_standing;

typedef struct {
    char *path;
    /* Under the lock. */
    char *folder; /* NULL until it is claimed */
    sb_standing standing;
    json_t *result; /* its calibration.json, or NULL */
    uint64_t revision, told_revision;
    double took_s;
    /* The scout's own. */
    bool named, present, was_present; /* `named` by the user, and not found in a folder */
    bool preallocated;
    char **files;  /* as last opened, ending with NULL; or NULL */
    uint64_t seen; /* what the listing showed at the last look */
    double changed_s;
} sb_entry;

struct sb_queue {
    sb_queue_plan plan;
    atomic_bool stopping;
    _Atomic(const char *) stage;
    atomic_int percent;
    pthread_mutex_t lock;
    /* Under the lock. Only the scout adds entries, and none is ever removed. */
    sb_options options;
    uint64_t generation; /* of the options */
    uint64_t revision;
    sb_entry **entries;
    size_t count;
    bool surveyed; /* every scan has been judged once */
    sb_status listing_status;
    sb_error listing_problem, summary_problem;
};

/* The scout's thread, whose argument is the queue. */
void *sb_scout(void *queue);

/* What the scout judges with. */
typedef struct {
    sb_queue *queue;
    sb_context *context;
    sb_options options;
    uint64_t generation;
    sb_listing listing;
    bool steps_are_recorded; /* by the last scan that was taken on */
} sb_scouting;

/* Opens a scan and updates *standing, which is a copy of the entry's. */
void sb_judge(sb_scouting *scouting, sb_entry *entry, sb_standing *standing);

void sb_stand(sb_standing *standing, sb_queue_state state, const char *reason);
/* Sets the standing and notes it in the ledger. Call it without the lock. With `unless_after`, nothing happens if the
 * entry has changed since that revision. */
void sb_entry_update(sb_queue *queue, sb_entry *entry, const sb_standing *standing, const uint64_t *unless_after);
/* The caller of these two holds the lock, and owns the object. */
void sb_entry_describe(const sb_entry *entry, sb_queue_item *item);
json_t *sb_entry_json(const sb_queue *queue, size_t id);
/* The entry to run next, or queue->count for none. The caller holds the lock. */
size_t sb_queue_next(const sb_queue *queue);
