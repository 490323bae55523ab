/* The receiver's thread. Its rounds (receiver.c) take messages, which put each frame in its place (frames.c) in one of
 * the open scans, which go to the queue when they end (scans.c). */
#pragma once
#include "live/series.h"
#include "live/state.h"

/* Scans that are open at once, as when a late frame follows the next scan's first; and whole ones that are remembered,
 * to know their repeats by. */
enum { MOST_OPEN = 4, REMEMBERED = 8 };
/* How often the figures on show are renewed, and how long a silence goes unremarked. */
static const double REPORT_EVERY_S = 0.25, SILENCE_S = 3;

/* Why a scan gets no more frames. */
typedef enum { NOT_ENDED, ENDED, RESTARTED, OVERTAKEN, LOST, STOPPED, UNWRITTEN } scan_ending;

/* The frames of a series that make one scan. */
typedef struct {
    uint64_t series, first;
    size_t frames;
} scan_key;

typedef struct {
    sb_recording *recording; /* NULL for a free place */
    scan_key key;
    sb_entry *entry; /* NULL if the queue is full */
    int lock;
    sb_tally tally;
    scan_ending ending; /* unless more frames come */
    size_t held, extent, latest_frame;
    double latest_s, reported_s;
    bool silence_told;
} open_scan;

/* A kind of notice that could come with every frame. */
typedef struct {
    size_t untold;
    double told_s;
    sb_error last;
} complaint;

typedef struct {
    sb_live *live;
    sb_series series, unannounced; /* the one that started last, and one whose start was missed */
    open_scan open[MOST_OPEN], *current;
    scan_key whole[REMEMBERED];
    size_t whole_count;
    uint8_t *scratch;
    size_t scratch_bytes;
    complaint malformed, repeated;
    bool connected, unreachable_told;
    double now_s, connection_s; /* when the connection last changed */
    size_t frames, counted_frames;
    double counted_s;
} receiver;

/* frames.c. Fails for a malformed message. */
sb_status sb_receiver_take(receiver *r, const sb_message *message, sb_error *err);

/* scans.c. NULL if the listening stops before the disk takes it. */
open_scan *sb_receiver_begin_scan(receiver *r, const sb_series *series, const sb_message *frame, size_t chunk_bytes);
/* Waits until the disk has taken the scan's frames, or the listening stops. Returns whether it has. */
bool sb_receiver_flush(receiver *r, open_scan *scan);
/* Once in a round: flushes the scan, reports on it, and closes it if no more can come. */
void sb_receiver_look_after(receiver *r, open_scan *scan, bool caught_up);
void sb_receiver_close_scan(receiver *r, open_scan *scan, scan_ending ending);
void sb_receiver_publish_newest(receiver *r, const open_scan *scan);
