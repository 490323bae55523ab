/* The thread that computes. It always works on the newest inputs, and drops slow work that they have outdated. */
#include "state.h"

static const struct {
    sb_status (*run)(sb_viewer *viewer, sb_error *err);
    viewer_channel setting;
    const char *label;
    bool yields; /* to any earlier job. The quick ones do not, or a steady drag would never show a frame. */
} JOB_TABLE[JOBS] = {
    [JOB_LOAD] = {viewer_load, SETTING_TAB, "Reading the scan", false},
    [JOB_TASK] = {viewer_run_task, SETTING_FOCUS, NULL, false},
    [JOB_IMAGE] = {viewer_draw_image, SETTING_DETECTOR, "Summing", false},
    [JOB_PATTERN] = {viewer_draw_pattern, SETTING_POSITIONS, "Averaging", false},
    [JOB_DARK] = {viewer_draw_dark, SETTING_BESIDE, "Summing the dark field", false},
    [JOB_SLICE] = {viewer_draw_slice, SETTING_DEPTH, "Drawing a slice", false},
    [JOB_SESSION] = {viewer_prepare_session, SETTING_FOCUS, "Preparing the spectra", true},
    [JOB_PREVIEW] = {viewer_draw_preview, SETTING_FOCUS, "Drawing a preview", false},
    [JOB_SPOT] = {viewer_draw_spot, SETTING_FOCUS, "Reading the spot", true},
    [JOB_EXACT] = {viewer_draw_exact, SETTING_FOCUS, "Drawing the exact image", true},
    [JOB_LOSS] = {viewer_score_loss, SETTING_FOCUS, "Computing the loss", true},
};

static const char *const TASK_LABELS[] = {
    [TASK_FIT] = "Fitting", "Fitting the boxes", "Multislice", "Saving", "Saving", "Saving"};

/* The caller holds the lock. */
static void put_status(sb_viewer *viewer, const char *stage, double fraction)
{
    viewer_worker *worker = &viewer->worker;
    const bool task = worker->job == JOB_TASK;
    const char *label = task ? TASK_LABELS[worker->inputs.task] : JOB_TABLE[worker->job].label;
    json_t *status = json_pack("{s:s,s:s,s:o,s:b}", "label", label, "stage", stage, "fraction",
                               sb_json_number(fraction), "task", task);
    viewer_put(viewer, CHANNEL_STATUS, viewer_pack("status", status, NULL, 0));
    worker->status_shown = true;
    worker->quiet_until_s = sb_now_s() + 0.1;
    pthread_cond_broadcast(&viewer->news);
}

static bool report(void *user, const char *stage, double fraction)
{
    sb_viewer *viewer = user;
    const viewer_job job = viewer->worker.job;
    pthread_mutex_lock(&viewer->lock);
    const bool outdated = JOB_TABLE[job].yields && viewer->wanted & ((1U << job) - 1);
    const bool stop = viewer->stopping || viewer->holds || outdated || (job == JOB_TASK && viewer->cancelled);
    if (!stop && sb_now_s() > viewer->worker.quiet_until_s)
        put_status(viewer, stage, fraction);
    const bool slice_moved = job == JOB_TASK && viewer->wanted & 1U << JOB_SLICE;
    pthread_mutex_unlock(&viewer->lock);
    if (slice_moved) /* the slider must not wait minutes for multislice to end */
        viewer_draw_slice(viewer, NULL);
    return !stop;
}

static void begin_job(sb_viewer *viewer)
{
    viewer_worker *worker = &viewer->worker;
    worker->job = (viewer_job)__builtin_ctz(viewer->wanted);
    worker->inputs = viewer->inputs;
    worker->setting = json_deep_copy(viewer->settings[JOB_TABLE[worker->job].setting]);
    worker->quiet_until_s = sb_now_s() + 0.25; /* a bar that flashes up is worse than none */
    viewer->wanted &= ~(1U << worker->job);
    viewer->running = true;
    if (worker->job <= JOB_TASK)
        put_status(viewer, "", 0);
}

/* A task's error is told once. A drawing's stays on the page until that drawing works again. */
static void tell_outcome(sb_viewer *viewer, sb_status status, const sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const bool failed = status != SB_OK && status != SB_CANCELLED;
    if (worker->job == JOB_TASK && failed) {
        viewer_put(viewer, CHANNEL_NOTICE, viewer_pack("notice", viewer_notice(true, err->message), NULL, 0));
    } else if (worker->job == JOB_TASK && status == SB_CANCELLED && viewer->cancelled) {
        viewer_put(viewer, CHANNEL_NOTICE, viewer_pack("notice", viewer_notice(false, "Cancelled."), NULL, 0));
    } else if (failed || (status == SB_OK && worker->problem == worker->job)) {
        viewer_put(viewer, CHANNEL_PROBLEM,
                   viewer_pack("problem", failed ? sb_json_text(err->message) : NULL, NULL, 0));
        worker->problem = failed ? worker->job : JOBS;
    }
}

static void end_job(sb_viewer *viewer, sb_status status, const sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const bool task = worker->job == JOB_TASK;
    tell_outcome(viewer, status, err);
    if (status == SB_CANCELLED && !(task && viewer->cancelled)) {
        /* Interrupted: try again, unless newer inputs have asked for the focus in their own way. */
        if (worker->job < JOB_SESSION || (viewer->inputs.focus_shown && !(viewer->wanted & 1U << JOB_SESSION)))
            viewer->wanted |= 1U << worker->job;
    } else if (task) {
        viewer->inputs.task = TASK_NONE;
        if (!worker->session)
            viewer_want_focus(viewer);
    }
    if (worker->status_shown)
        viewer_put(viewer, CHANNEL_STATUS, viewer_pack("status", NULL, NULL, 0));
    worker->status_shown = viewer->running = false;
    json_decref(worker->setting);
    pthread_cond_broadcast(&viewer->news);
}

void *viewer_work(void *user)
{
    sb_viewer *viewer = user;
    pthread_mutex_lock(&viewer->lock);
    while (!viewer->stopping) {
        /* A preview that no page can take would only draw the cores away from a browser on this machine. */
        const bool early =
            viewer->wanted == 1U << JOB_PREVIEW && viewer->inputs.moving && viewer_pages_are_behind(viewer);
        if (!viewer->wanted || viewer->holds || early) {
            pthread_cond_wait(&viewer->work, &viewer->lock);
            continue;
        }
        begin_job(viewer);
        pthread_mutex_unlock(&viewer->lock);
        sb_error err;
        sb_context_on_progress(viewer->context, report, viewer);
        const sb_status status = JOB_TABLE[viewer->worker.job].run(viewer, &err);
        sb_context_on_progress(viewer->context, NULL, NULL);
        pthread_mutex_lock(&viewer->lock);
        end_job(viewer, status, &err);
    }
    pthread_mutex_unlock(&viewer->lock);
    return NULL;
}
