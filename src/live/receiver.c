/* The thread that puts each frame in its place on disk, and hands each scan to the queue when it ends. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "live/series.h"
#include "live/state.h"
#include "queue/index.h"
#include "read/hdf5/bitshuffle.h"

/* Scans that are open at once, as when a late frame follows the next scan's first; and whole ones that are remembered,
 * to know their repeats by. */
enum { MOST_OPEN = 4, REMEMBERED = 8 };
/* Frames are written in pieces that stay in the processor's cache. */
enum { FLUSH_BYTES = 512 << 10 };
/* A frame past the stated end of its series is kept if it follows the others this closely. */
enum { MOST_SKIPPED_FRAMES = 16 };
/* While frames flow, the receiver sleeps between rounds: being woken for each would cost more than writing it. */
enum { ROUND_US = 2000, IDLE_MS = 20, RETRY_US = 200000 };
static const double LONGEST_ROUND_S = 0.02, REPORT_EVERY_S = 0.25, NOTICE_EVERY_S = 1, LONGEST_DRAIN_S = 2;
/* How long a scan that lacks frames waits for late ones, and how long a silence goes unremarked. */
static const double GRACE_S = 1, SILENCE_S = 3;

static const char ENDED[] = "the detector ended the series", RESTARTED[] = "the detector began another series",
                  OVERTAKEN[] = "the next scan began", LOST[] = "the connection to the detector was lost",
                  STOPPED[] = "sideband was stopped", UNWRITTEN[] = "its file could not be written";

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
    const char *ending; /* the tally's, unless more frames come */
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

/* ---- Notices ---- */

static void tell(receiver *r, complaint *c, bool now)
{
    if (!c->untold || (!now && r->now_s < c->told_s + NOTICE_EVERY_S))
        return;
    if (c->untold == 1)
        sb_live_notice(r->live, "%s.", c->last.message);
    else
        sb_live_notice(r->live, "%s (the last of %zu).", c->last.message, c->untold);
    *c = (complaint){.told_s = r->now_s};
}

static void note_malformed(receiver *r, const sb_error *why)
{
    sb_explain(&r->malformed.last, "A malformed message was skipped: %s", why->message);
    r->malformed.untold++;
    if (r->current)
        r->current->tally.malformed++;
}

static void set_problem(sb_live *live, const sb_error *problem)
{
    pthread_mutex_lock(&live->lock);
    const bool had_one = live->problem.message[0];
    live->problem = *problem;
    pthread_mutex_unlock(&live->lock);
    if (had_one != (problem->message[0] != '\0'))
        sb_live_notice(live, "%s", had_one ? "Frames are being written again." : problem->message);
}

/* While the disk refuses frames no more are taken, so that they wait in the detector. Returns whether to try again. */
static bool must_retry(receiver *r, sb_status status, const open_scan *scan, const sb_error *why)
{
    sb_error problem = {""};
    if (status != SB_OK && scan)
        sb_explain(&problem, "%s holds only %zu of its %zu frames. ", scan->recording->name,
                   sb_data_file_counts(scan->recording->file).held, scan->recording->layout.frames);
    if (status != SB_OK)
        sb_explain(&problem,
                   "%sNo frame can be kept: %s. Until then they wait, for as long as the detector can hold them.",
                   problem.message, why->message);
    set_problem(r->live, &problem);
    if (status == SB_OK || r->live->stopping)
        return false;
    r->live->caught_up_s = sb_now_s() + RETRY_US * 1e-6;
    usleep(RETRY_US);
    r->now_s = sb_now_s();
    return true;
}

/* ---- Scans ---- */

static bool flush(receiver *r, open_scan *scan)
{
    sb_error why;
    sb_status status = SB_OK;
    do
        if ((status = sb_data_file_flush(scan->recording->file, &why)) != SB_OK)
            sb_write_frames_report(scan->recording->master, scan->recording->file, &scan->tally);
    while (must_retry(r, status, scan, &why));
    return status == SB_OK;
}

static void set_state(receiver *r, const open_scan *scan, sb_queue_state state, const char *reason)
{
    const double now_s = sb_unix_now_s();
    sb_scan_status status = {.stamp = {.written_s = now_s, .arrived_s = now_s}};
    sb_set_status(&status, state, reason);
    if (scan->entry)
        sb_entry_update(r->live->queue, scan->entry, &status, NULL);
}

static void publish_newest(receiver *r, const open_scan *scan)
{
    sb_live *live = r->live;
    sb_recording *newest = sb_recording_share(scan->recording);
    pthread_mutex_lock(&live->lock);
    sb_recording *older = live->newest;
    live->newest = newest;
    live->latest_frame = scan->latest_frame;
    live->latest_s = scan->latest_s;
    pthread_mutex_unlock(&live->lock);
    sb_recording_release(older);
}

/* Where the detector ends a series that lacks less than a row, the last frames were lost, and it was not cut off. */
static void close_scan(receiver *r, open_scan *scan, const char *ending)
{
    sb_recording *recording = scan->recording;
    const sb_scan_layout *layout = &recording->layout;
    if ((ending == ENDED || ending == OVERTAKEN) && layout->frames - scan->extent < (size_t)layout->scan[1])
        sb_data_file_pad(recording->file, layout->frames);
    scan->tally.ending = flush(r, scan) ? ending : UNWRITTEN;
    const sb_frames_report report = sb_write_frames_report(recording->master, recording->file, &scan->tally);
    if (report.kind != SB_REPORT_FLAWLESS)
        sb_live_notice(r->live, "%s: %s", recording->name, report.text);
    if (report.kind != SB_REPORT_LACKING)
        r->whole[r->whole_count++ % REMEMBERED] = scan->key;
    if (scan->lock >= 0)
        close(scan->lock);
    if (scan == r->current) {
        publish_newest(r, scan);
        r->current = NULL;
    }
    recording->ended = true;
    set_state(r, scan, SB_QUEUE_QUEUED, "");
    if (!scan->entry)
        sb_live_drop_frames(recording->folder);
    sb_recording_release(recording);
    *scan = (open_scan){0};
}

static sb_status begin_recording(receiver *r, const sb_series *series, const sb_pixels *pixels, char folder[PATH_MAX],
                                 char master[PATH_MAX], sb_recording **recording, sb_error *err)
{
    sb_scan_info info = {.detector = {pixels->size[0], pixels->size[1]},
                         .type = pixels->type,
                         .recorded = sb_queue_current_options(r->live->queue, NULL).given};
    if (isnan(info.recorded.voltage_kV) && series->voltage_kV)
        info.recorded.voltage_kV = series->voltage_kV;
    const bool masked = memcmp(series->mask_size, pixels->size, sizeof pixels->size) == 0;
    if (!*master)
        SB_TRY(sb_live_claim_folder(r->live, folder, master, err));
    return sb_recording_begin(folder, master, &series->layout, info, masked ? series->flagged : NULL, recording, err);
}

static open_scan *free_place(receiver *r)
{
    open_scan *stalest = r->open;
    for (open_scan *scan = r->open; scan < r->open + MOST_OPEN; scan++) {
        if (!scan->recording)
            return scan;
        stalest = scan->latest_s < stalest->latest_s ? scan : stalest;
    }
    close_scan(r, stalest, stalest->ending ? stalest->ending : OVERTAKEN);
    return stalest;
}

/* NULL if the listening stops before the disk takes it. */
static open_scan *begin_scan(receiver *r, const sb_series *series, const sb_message *frame, size_t chunk_bytes)
{
    sb_live *live = r->live;
    const sb_pixels *pixels = &frame->pixels;
    const size_t frames = series->layout.frames;
    open_scan *scan = free_place(r);
    char folder[PATH_MAX] = "", master[PATH_MAX] = "";
    sb_error why;
    while (must_retry(r, begin_recording(r, series, pixels, folder, master, &scan->recording, &why), NULL, &why))
        continue;
    if (!scan->recording)
        return NULL;
    scan->key = (scan_key){.series = frame->series, .first = frame->number - frame->number % frames, .frames = frames};
    sb_index_lock(folder, false, &scan->lock);
    if (sb_queue_add(live->queue, master, folder, &scan->entry, &why) != SB_OK)
        sb_live_notice(live, "%s gets no result, as the queue is full. Start again with another output.",
                       scan->recording->name);
    set_state(r, scan, SB_QUEUE_WAITING, "its frames are arriving");
    const double needed_bytes = (double)chunk_bytes * (double)frames;
    const double free_bytes = sb_free_disk_bytes(live->out);
    if (series->planned && free_bytes < needed_bytes)
        sb_live_notice(live, "%s needs about %.3g GB, and only %.3g GB are free. Free some space now.",
                       scan->recording->name, needed_bytes / 1e9, free_bytes / 1e9);
    return scan;
}

/* ---- Frames ---- */

static bool holds(scan_key key, const sb_message *frame)
{
    return key.series == frame->series && frame->number >= key.first && frame->number - key.first < key.frames;
}

static sb_series *series_of(receiver *r, const sb_message *frame)
{
    if (frame->series == r->series.id)
        return &r->series;
    if (frame->series != r->unannounced.id)
        sb_series_start(&r->unannounced, frame->series);
    return &r->unannounced;
}

static open_scan *find_open(receiver *r, const sb_message *frame)
{
    for (open_scan *scan = r->open; scan < r->open + MOST_OPEN; scan++)
        if (scan->recording && holds(scan->key, frame))
            return scan;
    return NULL;
}

static bool was_whole(const receiver *r, const sb_message *frame)
{
    for (size_t i = 0; i < SB_MIN(r->whole_count, REMEMBERED); i++)
        if (holds(r->whole[i], frame))
            return true;
    return false;
}

/* Most frames are a chunk already. The others are decoded and compressed again. */
static sb_status make_chunk(receiver *r, const sb_pixels *pixels, const uint8_t **chunk, size_t *bytes, sb_error *err)
{
    const size_t frame_bytes = sb_pixels_bytes(pixels), needed_bytes = frame_bytes + sb_pack_bound(frame_bytes);
    *chunk = pixels->bytes;
    *bytes = pixels->count;
    if (pixels->count <= sb_pack_bound(frame_bytes) && sb_pixels_are_chunk(pixels))
        return SB_OK;
    if (r->scratch_bytes < needed_bytes) {
        free(r->scratch);
        r->scratch_bytes = (r->scratch = malloc(needed_bytes)) ? needed_bytes : 0;
    }
    if (!r->scratch)
        return sb_fail(err, SB_BAD_INPUT, "no memory is left for its pixels");
    if (!sb_pixels_decode(pixels, r->scratch))
        return sb_fail(err, SB_BAD_INPUT, "its pixels do not decode to the size that it states");
    *chunk = r->scratch + frame_bytes;
    *bytes = sb_pack_chunk(r->scratch, frame_bytes, sb_type_bytes(pixels->type), r->scratch + frame_bytes);
    return SB_OK;
}

static sb_status check_size(const sb_pixels *pixels, const int size[2], sb_error *err)
{
    if (!sb_area(size) || (pixels->size[0] == size[0] && pixels->size[1] == size[1]))
        return SB_OK;
    return sb_fail(err, SB_BAD_INPUT, "it has %d x %d pixels, in a series of %d x %d", pixels->size[0], pixels->size[1],
                   size[0], size[1]);
}

/* A frame of a series whose start was missed is kept too. *scan stays NULL for a repeat of a whole scan's frame. */
static sb_status begin_scan_for(receiver *r, const sb_message *frame, size_t chunk_bytes, open_scan **scan,
                                sb_error *err)
{
    if (was_whole(r, frame)) {
        sb_explain(&r->repeated.last, "Frame %" PRIu64 " was repeated after its scan was whole, and is kept once",
                   frame->number);
        r->repeated.untold++;
        return SB_OK;
    }
    sb_series *series = series_of(r, frame);
    SB_TRY(check_size(&frame->pixels, series->detector, err));
    if (series->planned && frame->number >= SB_MAX(series->planned, series->extent + MOST_SKIPPED_FRAMES))
        return sb_fail(err, SB_BAD_INPUT, "it is frame %" PRIu64 " of a series of %" PRIu64, frame->number,
                       series->planned);
    sb_error doubt = {""};
    if (!series->layout.frames) {
        const sb_options options = sb_queue_current_options(r->live->queue, NULL);
        sb_series_lay_out(series, &options.read, r->live->plan.repeats, &doubt);
    }
    if (doubt.message[0])
        sb_live_notice(r->live, "%s", doubt.message);
    *scan = begin_scan(r, series, frame, chunk_bytes);
    return SB_OK;
}

static sb_status place_frame(receiver *r, open_scan *scan, size_t place, const uint8_t *chunk, size_t bytes,
                             sb_error *err)
{
    sb_data_file *file = scan->recording->file;
    if (sb_data_file_has(file, place)) {
        scan->tally.repeated++;
        return SB_OK;
    }
    if (!sb_data_file_add(file, place, chunk, bytes))
        return sb_fail(err, SB_BAD_INPUT, "no memory is left for its pixels");
    if (r->current && r->current != scan && !r->current->ending)
        r->current->ending = OVERTAKEN;
    r->current = scan;
    r->frames++;
    scan->tally.late += place < scan->extent;
    scan->extent = SB_MAX(scan->extent, place + 1);
    scan->latest_frame = place;
    scan->latest_s = r->now_s;
    if (++scan->held == scan->recording->layout.frames)
        close_scan(r, scan, ENDED);
    else if (sb_data_file_unflushed_bytes(file) >= FLUSH_BYTES)
        flush(r, scan);
    return SB_OK;
}

static sb_status take_frame(receiver *r, const sb_message *frame, sb_error *err)
{
    const uint8_t *chunk = NULL;
    size_t bytes = 0;
    SB_TRY(make_chunk(r, &frame->pixels, &chunk, &bytes, err));
    open_scan *scan = find_open(r, frame);
    if (!scan)
        SB_TRY(begin_scan_for(r, frame, bytes, &scan, err));
    if (!scan)
        return SB_OK;
    const sb_frames *stored = sb_data_file_frames(scan->recording->file);
    SB_TRY(check_size(&frame->pixels, stored->size, err));
    if (frame->pixels.type != stored->type)
        return sb_fail(err, SB_BAD_INPUT, "it is %s, in a series of %s", sb_type_name(frame->pixels.type),
                       sb_type_name(stored->type));
    if (frame->series == r->series.id)
        r->series.extent = SB_MAX(r->series.extent, frame->number + 1);
    return place_frame(r, scan, frame->number - scan->key.first, chunk, bytes, err);
}

/* A detector that restarts may give a new series an old number. */
static void start_series(receiver *r, const sb_message *start)
{
    for (open_scan *scan = r->open; scan < r->open + MOST_OPEN; scan++) {
        if (scan->recording && !scan->ending)
            scan->ending = RESTARTED;
        if (scan->recording && scan->key.series == start->series)
            close_scan(r, scan, scan->ending);
    }
    for (scan_key *key = r->whole; key < r->whole + REMEMBERED; key++)
        if (key->series == start->series)
            *key = (scan_key){0};
    r->current = NULL;
    sb_series_start(&r->series, start->series);
}

static sb_status take_message(receiver *r, const sb_message *message, sb_error *err)
{
    if (message->kind == SB_MESSAGE_FRAME)
        return take_frame(r, message, err);
    if (message->kind == SB_MESSAGE_START)
        start_series(r, message);
    if (message->kind == SB_MESSAGE_START || message->kind == SB_MESSAGE_SETTINGS)
        sb_series_learn(&r->series, message);
    for (open_scan *scan = r->open; message->kind == SB_MESSAGE_END && scan < r->open + MOST_OPEN; scan++)
        if (scan->recording && scan->key.series == message->series)
            scan->ending = ENDED;
    return SB_OK;
}

/* ---- Rounds ---- */

/* Takes messages until there are no more, which it returns, or the round is over. */
static bool take_messages(receiver *r, bool *any)
{
    const double until_s = (r->now_s = sb_now_s()) + LONGEST_ROUND_S;
    for (*any = false; (r->now_s = sb_now_s()) < until_s; *any = true) {
        sb_message message;
        sb_error why;
        const sb_status status = sb_connection_next(r->live->connection, &message, &why);
        if (status == SB_INCOMPLETE)
            return true;
        if (status != SB_OK || take_message(r, &message, &why) != SB_OK)
            note_malformed(r, &why);
    }
    return false;
}

static void check_connection(receiver *r)
{
    sb_live *live = r->live;
    const bool was_connected = r->connected;
    sb_error why;
    if (sb_connection_check(live->connection, &r->connected, &why) != SB_OK)
        note_malformed(r, &why);
    if (!r->connected && !r->unreachable_told && r->now_s > r->connection_s + SILENCE_S) {
        sb_live_notice(live, "Nothing answers at %s yet. Check the address, and that the detector's stream is on.",
                       live->plan.address);
        r->unreachable_told = true;
    }
    if (r->connected == was_connected)
        return;
    sb_live_notice(live, r->connected ? "Connected to %s." : "The connection to %s is lost; it is tried again.",
                   live->plan.address);
    r->unreachable_told = true;
    r->connection_s = r->now_s;
    r->whole_count = 0;
    for (open_scan *scan = r->open; !r->connected && scan < r->open + MOST_OPEN; scan++)
        if (scan->recording && !scan->ending)
            scan->ending = LOST;
}

static void look_after(receiver *r, open_scan *scan, bool caught_up)
{
    const sb_recording *recording = scan->recording;
    const double silent_s = caught_up ? r->now_s - scan->latest_s : 0;
    flush(r, scan);
    if (scan->ending == LOST && r->connected && scan->latest_s > r->connection_s)
        scan->ending = NULL;
    if (scan->ending && (caught_up || scan != r->current) && r->now_s > scan->latest_s + GRACE_S) {
        close_scan(r, scan, scan->ending);
        return;
    }
    if (scan->reported_s < scan->latest_s && r->now_s > scan->reported_s + REPORT_EVERY_S) {
        sb_write_frames_report(recording->master, recording->file, &scan->tally);
        scan->reported_s = r->now_s;
    }
    if (silent_s > SILENCE_S && !scan->silence_told)
        sb_live_notice(r->live, "%s has %zu of %zu frames, and waits for the rest.", recording->name, scan->held,
                       recording->layout.frames);
    scan->silence_told |= silent_s > SILENCE_S;
}

static void publish_status(receiver *r)
{
    sb_live *live = r->live;
    const bool counts = r->now_s > r->counted_s + REPORT_EVERY_S;
    if (r->current)
        publish_newest(r, r->current);
    pthread_mutex_lock(&live->lock);
    live->connected = r->connected;
    if (counts)
        live->frames_per_s = (double)(r->frames - r->counted_frames) / (r->now_s - r->counted_s);
    pthread_mutex_unlock(&live->lock);
    if (counts) {
        r->counted_frames = r->frames;
        r->counted_s = r->now_s;
    }
}

static void run_round(receiver *r)
{
    bool any = false;
    const bool caught_up = take_messages(r, &any);
    check_connection(r);
    for (open_scan *scan = r->open; scan < r->open + MOST_OPEN; scan++)
        if (scan->recording)
            look_after(r, scan, caught_up);
    tell(r, &r->malformed, false);
    tell(r, &r->repeated, false);
    publish_status(r);
    if (!caught_up)
        return;
    r->live->caught_up_s = r->now_s;
    if (any)
        usleep(ROUND_US);
    else
        sb_connection_wait(r->live->connection, IDLE_MS);
}

void *sb_live_receive(void *live)
{
    receiver r = {.live = live, .connection_s = sb_now_s(), .counted_s = sb_now_s()};
    while (!r.live->stopping)
        run_round(&r);
    bool any = false;
    for (const double until_s = sb_now_s() + LONGEST_DRAIN_S; !take_messages(&r, &any) && r.now_s < until_s;)
        continue;
    for (open_scan *scan = r.open; scan < r.open + MOST_OPEN; scan++)
        if (scan->recording)
            close_scan(&r, scan, scan->ending ? scan->ending : STOPPED);
    tell(&r, &r.malformed, true);
    tell(&r, &r.repeated, true);
    sb_series_start(&r.series, 0);
    sb_series_start(&r.unannounced, 0);
    free(r.scratch);
    return NULL;
}
