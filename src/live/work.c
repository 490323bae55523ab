/* The working thread: what to do next, and how a recorded scan becomes its result. */
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "live/preview.h"
#include "queue/index.h"
#include "result/result.h"

/* A scan that ends sooner than this gets its result and no preview. */
static const double PREVIEW_AFTER_S = 0.2;
/* After such a silence, older scans that are still queued get their turn. */
static const double QUIET_S = 0.5;
/* Once the receiver has had no rest for so long, work pauses at each report of progress. */
static const double BEHIND_S = 0.1;
enum { GIVE_WAY_US = 20000, IDLE_US = 4000 };
/* Of scans whose frames are not to be kept, no more than these wait for a result. */
enum { MOST_UNKEPT_QUEUED = 32 };

typedef struct {
    sb_live *live;
    sb_context *context;
    sb_progress progress; /* the caller's */
    void *user;
    bool cancelled; /* by it */
    uint64_t notices_told;
    sb_preview preview;
    double newest_run_s; /* when the newest scan that has been run arrived */
    bool shows_result;   /* its dark field: the scan is the newest, and no other is being previewed */
    size_t passed_over;
    const sb_queue_job *job;
    sb_frames_report report; /* of that job's scan */
} worker;

static void tell_notices(worker *w)
{
    const sb_live_plan *plan = &w->live->plan;
    for (sb_notice notice; plan->notify && sb_live_next_notice(w->live, &w->notices_told, &notice);)
        plan->notify(plan->user, notice.text);
}

static bool goes_on(void *user, const char *stage, double fraction)
{
    worker *w = user;
    tell_notices(w);
    if (sb_now_s() > w->live->caught_up_s + BEHIND_S)
        usleep(GIVE_WAY_US);
    w->cancelled |= w->progress && !w->progress(w->user, stage, fraction);
    return !w->cancelled && !(w->preview.fitting && w->preview.recording->ended);
}

/* ---- A scan's result ---- */

/* A scan that was cut off gives the result of its whole rows. */
static sb_status open_as_far_as_whole(worker *w, sb_options *options, sb_scan **scan, sb_error *err)
{
    options->read.whole_rows = false;
    const sb_status status = sb_scan_open(w->context, w->job->path, options, scan, err);
    options->read.whole_rows = status == SB_INCOMPLETE;
    return status == SB_INCOMPLETE ? sb_scan_open(w->context, w->job->path, options, scan, err) : status;
}

/* The options' shape is that of the scans to come. This one's files, or its own rows, may show another. */
static sb_status open_recorded(worker *w, sb_options *options, sb_scan **scan, sb_error *err)
{
    const sb_read_options given = options->read;
    memset(options->read.scan, 0, sizeof options->read.scan);
    const sb_status status = open_as_far_as_whole(w, options, scan, err);
    if (!given.scan[0] || status == SB_CANCELLED || (*scan && sb_scan_shape_guess(*scan) != SB_GUESS_UNCONFIRMED))
        return status;
    sb_scan_close(*scan);
    options->read = given;
    return open_as_far_as_whole(w, options, scan, err);
}

static sb_status amend(void *user, sb_result *result, sb_error *err)
{
    worker *w = user;
    const sb_image *dark = sb_result_image(result, "dark_field");
    const char *name = sb_path_name(w->job->folder);
    const sb_shown *shown = &w->live->shown;
    const bool on_show = strcmp(shown->name, name) == 0 && memcmp(shown->scan, dark->size, sizeof dark->size) == 0;
    if (on_show || (w->shows_result && sb_live_show_scan(w->live, name, dark->size, dark->pixel_A, err) == SB_OK))
        sb_live_show_rows(w->live, SB_SHOWN_DARK_FIELD, 0, dark->size[0], dark->values);
    if (w->report.kind != SB_REPORT_LACKING)
        return SB_OK;
    const sb_optics optics = *sb_result_optics(result);
    sb_result_warn(result, "frames_lacking", "%s", w->report.text);
    return sb_result_seal(result, &optics, err);
}

static sb_status reconstruct(worker *w, bool *skipped, sb_error *err)
{
    sb_options options = *w->job->options;
    sb_queue_job job = *w->job;
    job.options = &options;
    job.amend = amend;
    job.user = w;
    sb_scan *scan = NULL;
    SB_TRY(open_recorded(w, &options, &scan, err));
    *skipped = sb_queue_is_finished(scan, NULL, job.folder);
    sb_status status = w->preview.recording ? sb_preview_hand_over(&w->preview, scan, err) : SB_OK;
    if (status == SB_OK && !*skipped)
        status = sb_queue_job_process(w->context, scan, &job, err);
    sb_scan_close(scan);
    return status;
}

/* Counts the frames in the file anew. With `decode`, those that are damaged become gaps; *changed tells of any. */
static sb_status recount(worker *w, bool decode, bool *changed, sb_error *err)
{
    const char *master = w->job->path;
    sb_tally tally = {.ending = decode ? "the series ended early" : "sideband was killed"};
    sb_data_file *file = NULL;
    sb_status status = sb_recording_open_data(master, &file, err);
    if (status == SB_OK && decode)
        status = sb_data_file_drop_damaged(file, &w->context->host, &tally.malformed, err);
    *changed = status == SB_OK && (tally.malformed || !decode);
    if (*changed) {
        w->report = sb_write_frames_report(master, file, &tally);
        sb_live_notice(w->live, "%s: %s", sb_path_name(w->job->folder), w->report.text);
    }
    sb_data_file_close(file);
    return status;
}

/* Decoding every frame on arrival would halve the rate, so a damaged one is only sought once the result has failed. */
static sb_status run_scan(worker *w, bool *skipped, sb_error *err)
{
    bool again = false;
    w->report = sb_read_frames_report(w->job->path);
    if (w->report.kind == SB_REPORT_ARRIVING)
        SB_TRY(recount(w, false, &again, err));
    const bool had_counts = w->preview.counts;
    const sb_status status = reconstruct(w, skipped, err);
    sb_preview_turn_to(&w->preview, NULL);
    again = status == SB_NO_MEMORY && had_counts; /* from the file it can be read in pieces */
    if (status == SB_BAD_INPUT && recount(w, true, &again, &(sb_error){""}) == SB_CANCELLED)
        return sb_fail(err, SB_CANCELLED, "cancelled");
    return again ? reconstruct(w, skipped, err) : status;
}

static sb_status run(void *user, sb_queue_job *job, bool *skipped, sb_error *err)
{
    worker *w = user;
    const sb_recording *previewed = w->preview.recording;
    const bool of_another = !previewed || strcmp(previewed->folder, job->folder) != 0;
    if (previewed && of_another && previewed->ended)
        sb_preview_turn_to(&w->preview, NULL);
    const sb_preview arriving = w->preview;
    w->shows_result &= !of_another || !arriving.recording;
    if (of_another)
        w->preview = (sb_preview){.live = w->live, .context = w->context};
    w->job = job;
    const sb_status status = run_scan(w, skipped, err);
    if (of_another)
        w->preview = arriving;
    if (status == SB_CANCELLED)
        return status;
    sb_live_drop_frames(job->folder);
    if (status == SB_INCOMPLETE && w->report.kind == SB_REPORT_LACKING) /* no more will come */
        return sb_fail(err, SB_BAD_INPUT, "%s That is less than a row, or its shape is not known.", w->report.text);
    return status;
}

/* ---- What to do next ---- */

static bool is_due_again(const sb_live *live, const sb_entry *entry)
{
    const sb_scan_status *status = &entry->scan_status;
    if (status->state == SB_QUEUE_WAITING) /* for another process */
        return status->look_s && sb_now_s() > status->look_s;
    return status->state == SB_QUEUE_FAILED && !live->plan.drop_frames &&
           (status->failed_with != live->queue->generation || sb_now_s() > status->retry_s);
}

static void pass_over(worker *w, sb_entry *entry)
{
    if (!sb_live_drop_frames(entry->folder))
        return;
    rmdir(entry->folder);
    sb_entry_update(w->live->queue, entry, &(sb_scan_status){.state = SB_QUEUE_ABSENT}, NULL);
    if (!w->passed_over++)
        sb_live_notice(w->live,
                       "Scans come faster than they can be fitted. The newest go first, and some get no result.");
}

/* Returns when the next scan in the queue arrived, or NaN if there is none. */
static double review_queue(worker *w)
{
    sb_queue *queue = w->live->queue;
    sb_entry *stale = NULL;
    size_t queued = 0;
    pthread_mutex_lock(&queue->lock);
    for (size_t id = queue->count; id-- > 0;) {
        sb_entry *entry = queue->entries[id];
        if (is_due_again(w->live, entry)) {
            sb_set_status(&entry->scan_status, SB_QUEUE_QUEUED, "");
            entry->revision = ++queue->revision;
        }
        if (entry->scan_status.state == SB_QUEUE_QUEUED && ++queued > MOST_UNKEPT_QUEUED && w->live->plan.drop_frames)
            stale = entry;
    }
    const size_t next = sb_queue_next(queue);
    const double arrived_s = next < queue->count ? queue->entries[next]->scan_status.stamp.arrived_s : NAN;
    pthread_mutex_unlock(&queue->lock);
    if (stale)
        pass_over(w, stale);
    return arrived_s;
}

static sb_status step_preview(worker *w, const sb_optics *trusted, bool *worked, sb_error *err)
{
    const sb_status status = sb_preview_step(&w->preview, trusted, worked, err);
    w->live->queue->stage = "";
    return status == SB_CANCELLED && !w->cancelled ? SB_OK : status;
}

/* A scan that has just ended comes first, for the person at the knobs; then the one that is arriving; then the rest. */
static sb_status choose(void *user, const sb_optics *trusted, bool *take, sb_error *err)
{
    worker *w = user;
    sb_live *live = w->live;
    const double arrived_s = review_queue(w);
    bool worked = false;
    if ((*take = w->shows_result = arrived_s > w->newest_run_s)) {
        w->newest_run_s = arrived_s;
        const bool finishes =
            w->preview.recording && w->preview.recording->ended && sb_preview_is_near_end(&w->preview);
        return finishes ? step_preview(w, trusted, &worked, err) : SB_OK;
    }
    pthread_mutex_lock(&live->lock);
    sb_recording *newest = sb_recording_share(live->newest);
    const bool quiet = sb_now_s() > live->latest_s + QUIET_S;
    pthread_mutex_unlock(&live->lock);
    if (newest && newest != w->preview.recording && !newest->ended && sb_now_s() > newest->began_s + PREVIEW_AFTER_S)
        sb_preview_turn_to(&w->preview, newest);
    sb_recording_release(newest);
    SB_TRY(step_preview(w, trusted, &worked, err));
    *take = !worked && quiet && !isnan(arrived_s);
    if (!worked && !*take)
        usleep(IDLE_US);
    return SB_OK;
}

sb_status sb_live_work(sb_live *live, sb_context *context, sb_error *err)
{
    worker w = {.live = live,
                .context = context,
                .progress = context->host.progress,
                .user = context->host.user,
                .preview = {.live = live, .context = context},
                .newest_run_s = live->created_s};
    live->queue->feeder = (sb_feeder){.pause = choose, .run = run, .user = &w};
    sb_context_on_progress(context, goes_on, &w);
    const sb_status status = sb_queue_work(live->queue, context, err);
    sb_context_on_progress(context, w.progress, w.user);
    sb_preview_turn_to(&w.preview, NULL);
    sb_live_stop_listening(live);
    tell_notices(&w);
    for (size_t id = 0; id < live->queue->count; id++) {
        sb_entry *entry = live->queue->entries[id];
        if (entry->folder && entry->scan_status.state != SB_QUEUE_DONE && sb_live_drop_frames(entry->folder)) {
            rmdir(entry->folder);
            sb_index_forget(entry->folder);
        }
    }
    sb_queue_summarize(live->plan.out, NULL, NULL);
    return status;
}
