/* Live work has two sides. The receiver's thread (receiver.h) takes frames from the detector and writes them to disk,
 * and waits for nothing else. The queue's working thread (work.c) reads them back for previews and results. */
#pragma once
#include "live/connection.h"
#include "live/recording.h"
#include "queue/queue.h"

enum { SB_KEPT_NOTICES = 32 };

typedef struct {
    char text[sizeof(sb_error)];
    double time_s; /* Unix */
} sb_notice;

/* An image of the scan that grows by rows. */
typedef struct {
    float *values;
    int rows;
} sb_growing_image;

enum { SB_SHOWN_PHASE, SB_SHOWN_DARK_FIELD, SB_SHOWN_IMAGES };

/* What the working thread has made of one scan. */
typedef struct {
    char name[SB_SCAN_NAME_BYTES];
    int scan[2];
    double step_A[2];
    bool trusted; /* the optics that the phase is made with */
    sb_growing_image images[SB_SHOWN_IMAGES];
    uint64_t revision;
} sb_shown;

struct sb_live {
    sb_live_plan plan;
    sb_address address;
    char out[PATH_MAX]; /* absolute */
    sb_queue *queue;
    double created_s; /* Unix */

    sb_connection *connection; /* the receiver's, as is the next */
    size_t last_scan_number;
    pthread_t receiver;
    bool listening;
    atomic_bool stopping;
    _Atomic double caught_up_s; /* when the receiver last had nothing to do */

    pthread_mutex_t lock; /* held only for moments, since the receiver takes it */
    bool connected;
    sb_error problem;     /* why frames cannot be written */
    sb_recording *newest; /* the one that got the latest frame; or NULL */
    size_t latest_frame;
    double latest_s, frames_per_s;
    sb_notice notices[SB_KEPT_NOTICES];
    uint64_t notice_count;

    pthread_mutex_t shown_lock;
    sb_shown shown;
};

/* receiver.c: the thread, whose argument is the sb_live. */
void *sb_live_receive(void *live);
/* Ends that thread, once it has written what has come. */
void sb_live_stop_listening(sb_live *live);

/* folders.c. Queues what an earlier run left unfinished, and lists what it finished. */
sb_status sb_live_take_stock(sb_live *live, sb_error *err);
/* Makes and claims the next scan's folder. *master is where its frames are to go. */
sb_status sb_live_claim_folder(sb_live *live, char folder[PATH_MAX], char master[PATH_MAX], sb_error *err);
/* Removes the frames of a scan that is not to be kept, and returns whether it was one. */
bool sb_live_drop_frames(const char *folder);
/* Infinity if the system does not say. */
double sb_free_disk_bytes(const char *folder);

/* status.c. */
void sb_live_notice(sb_live *live, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Copies the notice with this number, or the oldest that is kept, and moves *number on. False past the last. */
bool sb_live_next_notice(sb_live *live, uint64_t *number, sb_notice *notice);
/* Shows another scan, with no rows yet. */
sb_status sb_live_show_scan(sb_live *live, const char *name, const int scan[2], const double step_A[2], sb_error *err);
/* Replaces the image's rows from `first` to `end`, where it then ends. */
void sb_live_show_rows(sb_live *live, int image, int first, int end, const float *values);
void sb_live_show_trust(sb_live *live, bool trusted);
double sb_unix_now_s(void);
