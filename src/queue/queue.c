/* A queue's shared state: what any thread may read and change. */
#include "queue/queue.h"

#include <stdlib.h>
#include <string.h>

#include "base/input.h"
#include "base/output.h"
#include "queue/index.h"
#include "result/result.h"

sb_status sb_queue_create(const sb_queue_plan *plan, const sb_options *options, sb_queue **queue, sb_error *err)
{
    char trial[PATH_MAX];
    *queue = NULL;
    for (const char *const *path = plan->paths; plan->watch && *path; path++) {
        struct stat about;
        if (stat(*path, &about) != 0 || !S_ISDIR(about.st_mode))
            return sb_fail(err, SB_BAD_INPUT, "%s is not a folder; name the one that the scans arrive in", *path);
    }
    SB_TRY(sb_index_open(plan->out, err));
    SB_TRY(sb_queue_path(trial, err, "%s/summary.csv", plan->out));
    SB_TRY(sb_target_check(&(sb_target){.path = trial, .overwrite = true}, err));
    sb_entry **entries = calloc(SB_MOST_SCANS, sizeof(sb_entry *));
    if (!entries || !(*queue = calloc(1, sizeof **queue))) {
        free(entries);
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the queue; close other programs");
    }
    (*queue)->entries = entries;
    (*queue)->plan = *plan;
    (*queue)->options = sb_options_for_many(options);
    (*queue)->stage = "";
    pthread_mutex_init(&(*queue)->lock, NULL);
    return SB_OK;
}

void sb_queue_destroy(sb_queue *queue)
{
    if (!queue)
        return;
    for (size_t i = 0; i < queue->count; i++) {
        sb_entry *entry = queue->entries[i];
        free(entry->files);
        free(entry->folder);
        free(entry->path);
        free(entry);
    }
    pthread_mutex_destroy(&queue->lock);
    free(queue->entries);
    free(queue);
}

/* ---- Entries ---- */

sb_status sb_queue_add(sb_queue *queue, const char *path, const char *folder, sb_entry **entry, sb_error *err)
{
    if (queue->count == SB_MOST_SCANS)
        return sb_fail(err, SB_BAD_OPTION, "there are more scans than the limit of %d; name a smaller folder",
                       SB_MOST_SCANS);
    const sb_entry made = {.path = strdup(path), .folder = folder ? strdup(folder) : NULL};
    if (!made.path || (folder && !made.folder) || !(*entry = malloc(sizeof **entry))) {
        free(made.path);
        free(made.folder);
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the queue; close other programs");
    }
    **entry = made;
    pthread_mutex_lock(&queue->lock);
    queue->entries[queue->count++] = *entry;
    pthread_mutex_unlock(&queue->lock);
    return SB_OK;
}

void sb_set_status(sb_scan_status *scan_status, sb_queue_state state, const char *reason)
{
    scan_status->state = state;
    scan_status->worth_telling = state == SB_QUEUE_DONE || state == SB_QUEUE_FAILED;
    scan_status->skipped &= state == SB_QUEUE_DONE;
    snprintf(scan_status->reason, sizeof scan_status->reason, "%s", reason);
}

/* A note that a full disk refuses only leaves the scan as waiting in the summary. */
static void note_in_index(const char *folder, const sb_scan_status *scan_status)
{
    if (scan_status->state == SB_QUEUE_ABSENT)
        sb_index_forget(folder);
    else if (scan_status->state == SB_QUEUE_WAITING && scan_status->worth_telling)
        sb_index_note(folder, ".lacks", scan_status->reason, NULL);
    else if (scan_status->worth_telling)
        sb_queue_note_failure(folder, scan_status->state == SB_QUEUE_FAILED ? scan_status->reason : NULL, NULL);
}

void sb_entry_update(sb_queue *queue, sb_entry *entry, const sb_scan_status *scan_status, const uint64_t *unless_after)
{
    const sb_scan_status *old = &entry->scan_status;
    pthread_mutex_lock(&queue->lock);
    if (unless_after && entry->revision != *unless_after) {
        entry->scan_status.look_s = 0;
        pthread_mutex_unlock(&queue->lock);
        return;
    }
    const bool news = old->state != scan_status->state || old->worth_telling != scan_status->worth_telling ||
                      strcmp(old->reason, scan_status->reason) != 0 ||
                      (old->state == SB_QUEUE_DONE && old->stamp.hash != scan_status->stamp.hash);
    entry->scan_status = *scan_status;
    if (news && entry->folder)
        note_in_index(entry->folder, scan_status);
    if (scan_status->state == SB_QUEUE_ABSENT) {
        free(entry->folder);
        entry->folder = NULL;
    }
    entry->revision = news ? ++queue->revision : entry->revision;
    pthread_mutex_unlock(&queue->lock);
}

size_t sb_queue_next(const sb_queue *queue)
{
    size_t next = queue->count;
    for (size_t i = 0; i < queue->count; i++) {
        const sb_scan_status *scan_status = &queue->entries[i]->scan_status;
        if (scan_status->state == SB_QUEUE_QUEUED &&
            (next == queue->count ||
             (queue->plan.watch && scan_status->stamp.arrived_s >= queue->entries[next]->scan_status.stamp.arrived_s)))
            next = i;
    }
    return next;
}

static void describe(const sb_entry *entry, sb_queue_item *item)
{
    *item = (sb_queue_item){.state = entry->scan_status.state, .skipped = entry->scan_status.skipped};
    snprintf(item->path, sizeof item->path, "%s", entry->path);
    snprintf(item->folder, sizeof item->folder, "%s", entry->folder ? entry->folder : "");
    item->took_s = entry->took_s;
    sb_explain(&item->reason, "%s", entry->scan_status.reason);
}

bool sb_queue_item_at(sb_queue *queue, size_t id, sb_queue_item *item)
{
    pthread_mutex_lock(&queue->lock);
    const sb_entry *entry = id < queue->count ? queue->entries[id] : NULL;
    if (entry)
        describe(entry, item);
    pthread_mutex_unlock(&queue->lock);
    return entry;
}

json_t *sb_entry_unlock_and_describe(sb_queue *queue, size_t id, sb_queue_item *item)
{
    const sb_entry *entry = queue->entries[id];
    const sb_scan_status *scan_status = &entry->scan_status;
    const bool done = scan_status->state == SB_QUEUE_DONE;
    describe(entry, item);
    json_t *facts = json_pack(
        "{sI sI so so ss so sb so so so}", "id", (json_int_t)id, "revision", (json_int_t)entry->revision, "name",
        sb_json_text(sb_path_name(entry->folder ? entry->folder : entry->path)), "path", sb_json_text(entry->path),
        "state", sb_state_name(scan_status->state), "reason", sb_json_text(scan_status->reason), "skipped",
        scan_status->skipped, "written_s", sb_json_number(scan_status->stamp.written_s), "arrived_s",
        sb_json_number(scan_status->stamp.arrived_s), "took_s",
        done && !scan_status->skipped ? sb_json_number(entry->took_s) : json_null());
    pthread_mutex_unlock(&queue->lock);
    json_t *calibration = done ? sb_index_calibration(item->folder) : NULL;
    json_object_set_new(facts, "calibration", calibration ? calibration : json_null());
    return facts;
}

typedef struct {
    sb_queue *queue;
    uint64_t since;
} question;

/* A scan at a time. One that changes meanwhile is newer than the revision given, and so is told again. */
static sb_status write_state(FILE *stream, const void *subject, sb_error *err)
{
    const question *asked = subject;
    sb_queue *queue = asked->queue;
    pthread_mutex_lock(&queue->lock);
    const sb_error *problem = queue->listing_status != SB_OK ? &queue->listing_problem : &queue->summary_problem;
    json_t *top = json_pack("{sI so so so ss sf so}", "revision", (json_int_t)queue->revision, "folder",
                            sb_json_text(queue->plan.paths[0] ? queue->plan.paths[0] : ""), "output",
                            sb_json_text(queue->plan.out), "problem", sb_json_text(problem->message), "stage",
                            (const char *)queue->stage, "fraction", queue->percent / 100.0, "options",
                            sb_options_json(&queue->options));
    fputc('{', stream);
    json_dumpf(top, stream, JSON_EMBED);
    json_decref(top);
    fputs(", \"scans\": [", stream);
    for (size_t id = 0, told = 0; id < queue->count; id++) {
        const sb_entry *entry = queue->entries[id];
        if (entry->revision <= asked->since || (!asked->since && entry->scan_status.state == SB_QUEUE_ABSENT))
            continue;
        sb_queue_item item;
        json_t *facts = sb_entry_unlock_and_describe(queue, id, &item);
        fputs(told++ ? ", " : "", stream);
        json_dumpf(facts, stream, 0);
        json_decref(facts);
        pthread_mutex_lock(&queue->lock);
    }
    pthread_mutex_unlock(&queue->lock);
    fputs("]}", stream);
    return SB_OK;
}

sb_status sb_queue_json(sb_queue *queue, uint64_t since, sb_bytes *text, sb_error *err)
{
    return sb_write_to_memory(write_state, &(question){queue, since}, text, err);
}

/* ---- Options ---- */

sb_options sb_queue_current_options(sb_queue *queue, uint64_t *generation)
{
    pthread_mutex_lock(&queue->lock);
    const sb_options options = queue->options;
    if (generation)
        *generation = queue->generation;
    pthread_mutex_unlock(&queue->lock);
    return options;
}

sb_status sb_queue_options(sb_queue *queue, sb_options **options, sb_error *err)
{
    const sb_options current = sb_queue_current_options(queue, NULL);
    return sb_options_create(&current, options, err);
}

sb_status sb_queue_change(sb_queue *queue, size_t count, const char *const *names, const char *const *values,
                          sb_error *err)
{
    sb_options *changed = NULL;
    pthread_mutex_lock(&queue->lock);
    sb_status status = sb_options_create(&queue->options, &changed, err);
    for (size_t i = 0; i < count && status == SB_OK; i++)
        status =
            values[i] ? sb_options_set(changed, names[i], values[i], err) : sb_options_unset(changed, names[i], err);
    if (status == SB_OK) {
        queue->options = *changed;
        queue->generation++;
    }
    pthread_mutex_unlock(&queue->lock);
    sb_options_destroy(changed);
    return status;
}
