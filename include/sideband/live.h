/* Scans that come straight from a detector, and a sender that stands in for one. */
#ifndef SIDEBAND_LIVE_H
#define SIDEBAND_LIVE_H

#include "queue.h"
#include "scan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Listening: each scan gets a folder OUT/scan_000001, ... with its result, and its frames as an Arina's ---- */

typedef struct sb_live sb_live;

typedef struct {
    const char *address; /* tcp://HOST:PORT of a DECTRIS stream, or merlin://HOST */
    const char *out;
    bool drop_frames;  /* once their scan is done */
    bool repeats;      /* a series holds one scan after another, each of the options' shape */
    double room_bytes; /* that must be free in `out` to begin with; 0 for an estimate from the options' shape */
    /* Either may be NULL, and both are called on the working thread. The first is as in sb_queue_plan. The second hears
     * of the connection, the disk, and frames that are missing or malformed. */
    void (*tell)(void *user, const sb_queue_item *item, const char *facts);
    void (*notify)(void *user, const char *notice);
    void *user;
} sb_live_plan;

/* Checks the address and the room, and connects to nothing yet. The plan's strings must outlive *live. */
SB_API sb_status sb_live_create(const sb_live_plan *plan, const sb_options *options, sb_live **live, sb_error *err);
/* Connects, and from then on writes frames to disk on threads of its own. Call it once. */
SB_API sb_status sb_live_listen(sb_live *live, sb_error *err);
/* Makes previews and results on this thread until the context's progress callback cancels, which also ends the
 * listening. Call it once, after sb_live_listen(). */
SB_API sb_status sb_live_work(sb_live *live, sb_context *context, sb_error *err);
SB_API void sb_live_destroy(sb_live *live);

/* Any thread may make the next three calls, at any time. */

/* The queue of its scans, which it owns and works on. */
SB_API sb_queue *sb_live_queue(sb_live *live);
/* The connection, the newest scan and the latest notices, as JSON that docs/internals/protocols.md describes. */
SB_API sb_status sb_live_json(sb_live *live, sb_bytes *text, sb_error *err);
/* The PNG of "phase" or "dark_field", as far as they have grown, or of the latest "pattern". SB_INCOMPLETE if there is
 * none yet. */
SB_API sb_status sb_live_picture(sb_live *live, const char *name, sb_bytes *png, sb_error *err);

/* ---- Sending a scan as DECTRIS Stream V2 ---- */

typedef struct {
    const char *host;    /* an IPv4 address of this machine, or NULL for loopback */
    int port;            /* 0 for any free one */
    double frames_per_s; /* 0 for as many as the listener takes */
    size_t series;       /* how many times to send the scan */
    /* If not NULL, is told the address before the wait for a listener. */
    void (*bound)(void *user, const char *address);
    void *user;
} sb_replay_plan;

typedef struct {
    size_t frames;
    double bytes, took_s;
    double most_late_s; /* how far the frames fell behind the rate; a detector must hold them for so long */
} sb_replay_outcome;

/* No frame is dropped: a slow listener holds the sender up. The scan's context reports progress and can cancel. */
SB_API sb_status sb_replay(sb_scan *scan, const sb_replay_plan *plan, sb_replay_outcome *outcome, sb_error *err);

#ifdef __cplusplus
}
#endif

#endif
