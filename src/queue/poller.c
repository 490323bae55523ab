/* Polls the folders, since network shares send no file events, and has each scan judged when it may have changed. */
#include <math.h>
#include <unistd.h>

#include "base/output.h"
#include "queue/queue.h"
#include "runtime/context.h"

static const double POLL_S = 0.1, RECHECK_S = 5;
/* Of each poll, for scans that show no change. A new scan never waits longer for those. */
static const double RECHECKING_S = 0.005;

static uint64_t appearance(const sb_poller *s, const sb_entry *entry, sb_queue_state state)
{
    return sb_stamp_namesakes(&s->listing, entry->path) + entry->present +
           (state == SB_QUEUE_DONE ? 0 : 2 * s->generation) +
           sb_stamp_files(&s->listing, (const char *const *)entry->files).hash;
}

/* For what sizes and times miss, a scan is also opened now and then: so seldom that all such looks take a small share
 * of one core. */
static double next_look_s(const sb_poller *s, const sb_entry *entry, const sb_scan_status *scan_status, double start_s)
{
    const double now_s = sb_now_s(), cost_s = now_s - start_s, settled_s = entry->changed_s + s->queue->plan.settle_s;
    if (scan_status->state == SB_QUEUE_WAITING)
        return fmin(now_s + 20 * cost_s * (double)(s->waiting + 1), settled_s > start_s ? settled_s : INFINITY);
    const bool retries = scan_status->state == SB_QUEUE_FAILED && scan_status->retry_s > now_s;
    return fmin(now_s + fmax(RECHECK_S, 100 * cost_s * (double)s->queue->count),
                retries ? scan_status->retry_s : INFINITY);
}

static void look_at(sb_poller *s, sb_entry *entry, bool listed)
{
    sb_queue *queue = s->queue;
    pthread_mutex_lock(&queue->lock);
    const sb_queue_state state = entry->scan_status.state;
    const double look_s = entry->scan_status.look_s;
    const uint64_t revision = entry->revision;
    pthread_mutex_unlock(&queue->lock);
    const bool waits = state == SB_QUEUE_WAITING;
    if (state == SB_QUEUE_RUNNING || (!queue->plan.watch && entry->was_present && !waits) ||
        (!entry->present && !entry->was_present && state != SB_QUEUE_QUEUED && !waits))
        return;
    const bool changed = listed && entry->seen != appearance(s, entry, state);
    if (!changed && (look_s > s->survey_s || (!waits && s->rechecked_s > RECHECKING_S)))
        return;
    pthread_mutex_lock(&queue->lock);
    sb_scan_status scan_status = entry->scan_status;
    const bool taken = entry->revision != revision;
    pthread_mutex_unlock(&queue->lock);
    if (taken)
        return;
    const double start_s = sb_now_s();
    sb_check_readiness(s, entry, &scan_status);
    entry->seen = appearance(s, entry, scan_status.state);
    entry->was_present = entry->present;
    scan_status.look_s = next_look_s(s, entry, &scan_status, start_s);
    s->rechecked_s += changed || waits ? 0 : sb_now_s() - start_s;
    sb_entry_update(queue, entry, &scan_status, &revision);
}

/* Returns whether the options have changed. */
static bool begin_survey(sb_poller *s)
{
    sb_queue *queue = s->queue;
    pthread_mutex_lock(&queue->lock);
    const bool changed = s->generation != queue->generation;
    s->options = queue->options;
    s->generation = queue->generation;
    s->waiting = 0;
    for (size_t i = 0; i < queue->count; i++)
        s->waiting += queue->entries[i]->scan_status.state == SB_QUEUE_WAITING;
    pthread_mutex_unlock(&queue->lock);
    s->survey_s = sb_now_s();
    s->rechecked_s = 0;
    return changed;
}

static void survey(sb_poller *s, bool list)
{
    sb_queue *queue = s->queue;
    list |= begin_survey(s) && queue->plan.watch;
    sb_error why = {""};
    sb_status status = list ? sb_find_scans(s, &why) : queue->listing_status;
    if (!list && status != SB_OK)
        return;
    /* Those that have gone give up their names first. */
    for (int present = 0; present < 2; present++)
        for (size_t i = 0; i < queue->count && status == SB_OK; i++)
            if (queue->entries[i]->present == present && (status = sb_poll(&s->context->host, &why)) == SB_OK)
                look_at(s, queue->entries[i], list);
    if (queue->stopping)
        return;
    pthread_mutex_lock(&queue->lock);
    queue->listing_status = status;
    queue->listing_problem = status == SB_OK ? (sb_error){""} : why;
    queue->surveyed = true;
    pthread_mutex_unlock(&queue->lock);
}

static void stop_polling(sb_poller *s)
{
    sb_listing_clear(&s->listing);
    json_decref(s->ids);
}

/* Listing takes longer with every file, so it is done at once only when a folder shows that its names have changed. To
 * see files that change in place, and folders that show nothing, it also gets a tenth of the time. */
static void patrol(sb_poller *s)
{
    sb_queue *queue = s->queue;
    sb_ahead ahead = {0};
    double listing_due_s = 0;
    for (bool first = true; !queue->stopping; first = false) {
        const double start_s = sb_now_s();
        const bool list =
            first || (queue->plan.watch && (start_s >= listing_due_s || sb_listing_is_outdated(&s->listing)));
        survey(s, list);
        const double cost_s = first ? 0 : sb_now_s() - start_s;
        if (list)
            listing_due_s = start_s + fmin(10 * cost_s, RECHECK_S);
        for (const double due_s = start_s + fmax(POLL_S, cost_s + fmin(2 * cost_s, RECHECK_S));
             sb_now_s() < due_s && !queue->stopping;)
            if (!sb_read_ahead(queue, &ahead))
                usleep(10000);
    }
}

static bool goes_on(void *queue, const char *stage, double fraction)
{
    return !((sb_queue *)queue)->stopping;
}

void *sb_poll_folders(void *argument)
{
    sb_queue *queue = argument;
    sb_poller s = {.queue = queue, .ids = json_object()};
    sb_options light = sb_options_or_defaults(NULL);
    sb_error why;
    begin_survey(&s);
    light.threads = 1;
    light.memory_bytes = s.options.memory_bytes;
    const sb_status status = sb_context_create(&light, &s.context, &why);
    if (status == SB_OK) {
        sb_context_on_progress(s.context, goes_on, queue);
        patrol(&s);
    } else {
        pthread_mutex_lock(&queue->lock);
        queue->listing_status = status;
        queue->listing_problem = why;
        queue->surveyed = true;
        queue->stopping = true;
        pthread_mutex_unlock(&queue->lock);
    }
    sb_context_destroy(s.context);
    stop_polling(&s);
    return NULL;
}

static sb_status write_found(FILE *stream, const void *subject, sb_error *err)
{
    const sb_queue *queue = subject;
    for (size_t i = 0; i < queue->count; i++) {
        const sb_entry *entry = queue->entries[i];
        if (entry->scan_status.state == SB_QUEUE_FAILED && !entry->folder)
            return sb_fail(err, SB_IO, "%s", entry->scan_status.reason);
        if (entry->folder)
            fprintf(stream, "%s%c%s%c", entry->path, 0, entry->folder, 0);
    }
    return SB_OK;
}

sb_status sb_queue_find(sb_context *context, const char *const *paths, const char *out, const sb_options *options,
                        sb_bytes *found, sb_error *err)
{
    sb_queue *queue = NULL;
    *found = (sb_bytes){0};
    SB_TRY(sb_queue_create(&(sb_queue_plan){.paths = paths, .out = out}, options, &queue, err));
    sb_poller s = {.queue = queue, .context = context, .ids = json_object()};
    context->host.stage = "finding scans";
    survey(&s, true);
    stop_polling(&s);
    const sb_status status = queue->listing_status == SB_OK
                                 ? sb_write_to_memory(write_found, queue, found, err)
                                 : sb_fail(err, queue->listing_status, "%s", queue->listing_problem.message);
    sb_queue_destroy(queue);
    return status;
}
