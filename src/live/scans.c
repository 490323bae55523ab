/* The receiver's open scans: their files are begun, kept written, and handed to the queue when they end. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "live/receiver.h"
#include "queue/index.h"

enum { RETRY_US = 200000 };
/* How long a scan that lacks frames waits for late ones. */
static const double GRACE_S = 1;

static const char *const ENDINGS[] = {
    [ENDED] = "the detector ended the series", [RESTARTED] = "the detector began another series",
    [OVERTAKEN] = "the next scan began",       [LOST] = "the connection to the detector was lost",
    [STOPPED] = "sideband was stopped",        [UNWRITTEN] = "its file could not be written"};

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

bool sb_receiver_flush(receiver *r, open_scan *scan)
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

void sb_receiver_publish_newest(receiver *r, const open_scan *scan)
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
void sb_receiver_close_scan(receiver *r, open_scan *scan, scan_ending ending)
{
    sb_recording *recording = scan->recording;
    const sb_scan_layout *layout = &recording->layout;
    if ((ending == ENDED || ending == OVERTAKEN) && layout->frames - scan->extent < (size_t)layout->scan[1])
        sb_data_file_pad(recording->file, layout->frames);
    scan->tally.ending = ENDINGS[sb_receiver_flush(r, scan) ? ending : UNWRITTEN];
    const sb_frames_report report = sb_write_frames_report(recording->master, recording->file, &scan->tally);
    if (report.kind != SB_REPORT_FLAWLESS)
        sb_live_notice(r->live, "%s: %s", recording->name, report.text);
    if (report.kind != SB_REPORT_LACKING)
        r->whole[r->whole_count++ % REMEMBERED] = scan->key;
    if (scan->lock >= 0)
        close(scan->lock);
    if (scan == r->current) {
        sb_receiver_publish_newest(r, scan);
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
    sb_receiver_close_scan(r, stalest, stalest->ending ? stalest->ending : OVERTAKEN);
    return stalest;
}

open_scan *sb_receiver_begin_scan(receiver *r, const sb_series *series, const sb_message *frame, size_t chunk_bytes)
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

void sb_receiver_look_after(receiver *r, open_scan *scan, bool caught_up)
{
    const sb_recording *recording = scan->recording;
    const double silent_s = caught_up ? r->now_s - scan->latest_s : 0;
    sb_receiver_flush(r, scan);
    if (scan->ending == LOST && r->connected && scan->latest_s > r->connection_s)
        scan->ending = NOT_ENDED;
    if (scan->ending && (caught_up || scan != r->current) && r->now_s > scan->latest_s + GRACE_S) {
        sb_receiver_close_scan(r, scan, scan->ending);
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
