/* The thread that reconstructs a queue's scans. */
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "queue/index.h"
#include "queue/job.h"
#include "queue/queue.h"
#include "runtime/context.h"

typedef struct {
    sb_queue *queue;
    sb_context *context;
    sb_progress progress; /* the caller's */
    void *user;
    sb_optics trusted;
    uint64_t told; /* a revision */
} worker;

static bool report(void *user, const char *stage, double fraction)
{
    const worker *w = user;
    w->queue->stage = stage;
    w->queue->computing = !w->context->host.loading;
    w->queue->percent = (int)(100 * fraction);
    return !w->progress || w->progress(w->user, stage, fraction);
}

/* A full disk or a lack of memory may pass, so those are tried again, ever more seldom. */
static void set_status_after(const sb_queue *queue, sb_status status, const char *reason, sb_scan_status *scan_status)
{
    const sb_queue_plan *plan = &queue->plan;
    const bool polled = plan->watch && !queue->feeder.run; /* only the poller looks at a waiting scan again */
    const bool may_pass = status == SB_IO || status == SB_NO_MEMORY || status == SB_DEVICE || status == SB_INCOMPLETE;
    if (status == SB_OK)
        sb_set_status(scan_status, SB_QUEUE_DONE, "");
    else if (status == SB_CANCELLED || (status == SB_INCOMPLETE && polled))
        sb_set_status(scan_status, SB_QUEUE_WAITING, reason);
    else
        sb_set_status(scan_status, SB_QUEUE_FAILED, reason);
    scan_status->failures = status == SB_OK ? 0 : scan_status->failures + 1;
    scan_status->retry_s =
        may_pass ? sb_now_s() + fmin(600, ldexp(fmax(plan->settle_s, 0.1), scan_status->failures)) : INFINITY;
    scan_status->look_s = 0;
}

static sb_status run_entry(worker *w, sb_entry *entry, sb_error *err)
{
    sb_queue *queue = w->queue;
    pthread_mutex_lock(&queue->lock);
    const sb_options options = queue->options;
    sb_scan_status scan_status = entry->scan_status;
    scan_status.failed_with = scan_status.stamp.hash + queue->generation;
    sb_queue_job job = {.path = entry->path,
                        .folder = entry->folder,
                        .options = &options,
                        .any_options = queue->plan.watch,
                        .stamp = scan_status.stamp.hash,
                        .lock = -1,
                        .trusted = &w->trusted};
    pthread_mutex_unlock(&queue->lock);
    if (!sb_index_lock(job.folder, false, &job.lock)) {
        sb_set_status(&scan_status, SB_QUEUE_WAITING, "another sideband is working on it");
        scan_status.look_s = sb_now_s() + 0.5;
        sb_entry_update(queue, entry, &scan_status, NULL);
        return SB_OK;
    }
    const double start_s = sb_now_s();
    sb_error why = {""};
    w->context->host.stage = "reading";
    w->context->host.loading = true; /* opening and surveying read the file too */
    const sb_status status = queue->feeder.run ? queue->feeder.run(queue->feeder.user, &job, &scan_status.skipped, &why)
                                               : sb_queue_job_run(w->context, &job, &scan_status.skipped, &why);
    queue->stage = "";
    queue->computing = w->context->host.loading = false;
    pthread_mutex_lock(&queue->lock);
    entry->took_s = sb_now_s() - start_s;
    pthread_mutex_unlock(&queue->lock);
    set_status_after(queue, status, why.message, &scan_status);
    sb_entry_update(queue, entry, &scan_status, NULL);
    if (job.lock >= 0)
        close(job.lock);
    return status == SB_CANCELLED ? sb_fail(err, status, "cancelled") : SB_OK;
}

/* Marks the next scan as running. *over tells that a batch has nothing left. */
static sb_entry *take_next(sb_queue *queue, bool *over)
{
    pthread_mutex_lock(&queue->lock);
    const size_t next = queue->surveyed || !queue->plan.watch ? sb_queue_next(queue) : queue->count;
    sb_entry *entry = next < queue->count ? queue->entries[next] : NULL;
    if (entry) {
        sb_set_status(&entry->scan_status, SB_QUEUE_RUNNING, "");
        entry->revision = ++queue->revision;
    }
    *over = queue->stopping || (!entry && queue->surveyed && !queue->plan.watch);
    for (size_t i = 0; *over && !queue->stopping && i < queue->count; i++)
        *over = queue->entries[i]->scan_status.state != SB_QUEUE_WAITING;
    pthread_mutex_unlock(&queue->lock);
    return entry;
}

/* Only the callback runs without the lock, so that it may ask the queue. */
static void tell_news(worker *w)
{
    sb_queue *queue = w->queue;
    pthread_mutex_lock(&queue->lock);
    const uint64_t revision = queue->revision;
    for (size_t id = 0; id < queue->count && revision != w->told && queue->plan.tell; id++) {
        sb_entry *entry = queue->entries[id];
        if (!entry->scan_status.worth_telling || entry->told_revision == entry->revision)
            continue;
        sb_queue_item item;
        entry->told_revision = entry->revision;
        json_t *facts = sb_entry_unlock_and_describe(queue, id, &item);
        char *text = json_dumps(facts, 0);
        json_decref(facts);
        queue->plan.tell(queue->plan.user, &item, text ? text : "{}");
        free(text);
        pthread_mutex_lock(&queue->lock);
    }
    w->told = revision;
    pthread_mutex_unlock(&queue->lock);
}

/* The summary's cost grows with the number of scans, so no scan waits for it, and it gets a twentieth of a thread. */
static void *summary_thread(void *argument)
{
    sb_queue *queue = argument;
    uint64_t summarized = 0;
    for (double due_s = 0; !queue->stopping; usleep(10000)) {
        const double start_s = sb_now_s();
        pthread_mutex_lock(&queue->lock);
        const uint64_t revision = queue->revision;
        pthread_mutex_unlock(&queue->lock);
        if (revision == summarized || start_s < due_s)
            continue;
        sb_error why;
        const bool written = sb_queue_summarize(queue->plan.out, NULL, &why) == SB_OK;
        summarized = written ? revision : summarized;
        due_s = start_s + fmax(20 * (sb_now_s() - start_s), 0.25);
        pthread_mutex_lock(&queue->lock);
        queue->summary_problem = written ? (sb_error){""} : why;
        pthread_mutex_unlock(&queue->lock);
    }
    return NULL;
}

static sb_status work(worker *w, sb_error *err)
{
    const sb_feeder *feeder = &w->queue->feeder;
    for (bool over = false, take = true; !over;) {
        if (feeder->pause)
            SB_TRY(feeder->pause(feeder->user, &w->trusted, &take, err));
        sb_entry *entry = take ? take_next(w->queue, &over) : NULL;
        if (entry)
            SB_TRY(run_entry(w, entry, err));
        if (w->progress && !w->progress(w->user, "waiting", 0))
            return sb_fail(err, SB_CANCELLED, "cancelled");
        tell_news(w);
        if (!entry && !over && take)
            usleep(10000);
    }
    return SB_OK;
}

static sb_status work_warm(worker *w, sb_error *err)
{
    sb_context_on_progress(w->context, report, w);
    sb_keep_warm(&w->context->host, true);
    const sb_status status = work(w, err);
    sb_keep_warm(&w->context->host, false);
    sb_context_on_progress(w->context, w->progress, w->user);
    return status;
}

/* macOS would give it 512 KiB, too little to open HDF5 files on. */
sb_status sb_start_thread(pthread_t *thread, void *(*run)(void *), void *argument, sb_error *err)
{
    pthread_attr_t roomy;
    pthread_attr_init(&roomy);
    pthread_attr_setstacksize(&roomy, (size_t)4 << 20);
    const int fault = pthread_create(thread, &roomy, run, argument);
    pthread_attr_destroy(&roomy);
    return fault ? sb_fail(err, SB_NO_MEMORY, "the system gives no thread for the queue; close other programs") : SB_OK;
}

sb_status sb_queue_work(sb_queue *queue, sb_context *context, sb_error *err)
{
    worker w = {.queue = queue,
                .context = context,
                .progress = context->host.progress,
                .user = context->host.user,
                .trusted = sb_optics_unknown()};
    pthread_t helpers[2];
    size_t started = 0;
    sb_status status = SB_OK;
    while (status == SB_OK && started < (queue->feeder.run ? 1 : 2)) {
        status = sb_start_thread(&helpers[started], started ? sb_poll_folders : summary_thread, queue, err);
        started += status == SB_OK;
    }
    if (status == SB_OK)
        status = work_warm(&w, err);
    queue->stopping = true;
    while (started)
        pthread_join(helpers[--started], NULL);
    tell_news(&w);
    if (status == SB_OK && queue->listing_status != SB_OK)
        status = sb_fail(err, queue->listing_status, "%s", queue->listing_problem.message);
    const sb_status summarized = sb_queue_summarize(queue->plan.out, NULL, status == SB_OK ? err : NULL);
    return status == SB_OK ? summarized : status;
}
