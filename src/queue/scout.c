/* Polls the folders, since network shares send no file events, and reads the next scan ahead. */
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/system.h"
#include "io/input.h"
#include "queue/ledger.h"
#include "queue/queue.h"

enum { MOST_SCANS = 100000, AHEAD_BYTES = 1 << 20 };

static const double POLL_S = 0.1, RECHECK_S = 5;

typedef struct {
    sb_scouting s;
    json_t *ids; /* by path */
    size_t waiting;
    struct {
        const sb_entry *entry;
        uint64_t stamp;
        size_t file, offset, room_bytes;
        char *scratch;
    } ahead;
} scout;

static sb_status meet(scout *self, const char *path, bool named, sb_error *err)
{
    sb_queue *queue = self->s.queue;
    const json_t *id = json_object_get(self->ids, path);
    if (id) {
        queue->entries[json_integer_value(id)]->present = true;
        return SB_OK;
    }
    if (queue->count == MOST_SCANS)
        return sb_fail(err, SB_BAD_OPTION, "there are more scans than the limit of %d; name a smaller folder",
                       MOST_SCANS);
    sb_entry *entry = malloc(sizeof *entry);
    char *copy = strdup(path);
    if (!entry || !copy || json_object_set_new_nocheck(self->ids, path, json_integer((json_int_t)queue->count)) != 0) {
        free(entry);
        free(copy);
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the queue; close other programs");
    }
    *entry = (sb_entry){.path = copy, .named = named, .present = true};
    pthread_mutex_lock(&queue->lock);
    queue->entries[queue->count++] = entry;
    pthread_mutex_unlock(&queue->lock);
    return SB_OK;
}

/* Any file of a set names the set, and *.h5 names it several times. */
static sb_status meet_named(scout *self, const char *path, sb_error *err)
{
    char lead[PATH_MAX], given[PATH_MAX];
    sb_scan *scan = NULL;
    SB_TRY(sb_queue_path(lead, err, "%s", path));
    if (sb_file_role_of(path) == SB_FILE_PART) {
        const bool opens = sb_scan_open(self->s.context, path, &self->s.options, &scan, err) == SB_OK;
        if (opens)
            sb_queue_path(lead, NULL, "%.*s%s", (int)(sb_path_name(path) - path), path,
                          sb_path_name(sb_scan_files(scan)[0]));
        else if (sb_listing_lead(NULL, path, false, given))
            sb_queue_path(lead, NULL, "%s", given);
        sb_scan_close(scan);
    }
    return meet(self, lead, true, err);
}

static sb_status find_scans(scout *self, sb_error *err)
{
    sb_queue *queue = self->s.queue;
    sb_listing *listing = &self->s.listing;
    const sb_read_options *read = &self->s.options.read;
    sb_listing_clear(listing);
    for (size_t i = 0; i < queue->count; i++)
        queue->entries[i]->present = false;
    for (const char *const *path = queue->plan.paths; *path; path++) {
        struct stat about;
        const bool is_folder = queue->plan.watch || (stat(*path, &about) == 0 && S_ISDIR(about.st_mode));
        SB_TRY(is_folder ? sb_listing_add(listing, *path, err) : meet_named(self, *path, err));
    }
    sb_listing_sort(listing);
    for (size_t i = 0; i < listing->count; i++) {
        char lead[PATH_MAX];
        if (sb_listing_lead(listing, listing->files[i].path, read->raw_type.given, lead))
            SB_TRY(meet(self, lead, false, err));
    }
    return SB_OK;
}

/* A scan is opened when its files' sizes or times change. For what those miss it is also opened now and then, so seldom
 * that all such looks take a small share of one core. */
static void look_at(scout *self, sb_entry *entry)
{
    sb_queue *queue = self->s.queue;
    pthread_mutex_lock(&queue->lock);
    sb_standing standing = entry->standing;
    const uint64_t revision = entry->revision;
    pthread_mutex_unlock(&queue->lock);
    const bool waits = standing.state == SB_QUEUE_WAITING;
    if (standing.state == SB_QUEUE_RUNNING || (!queue->plan.watch && entry->was_present && !waits) ||
        (!entry->present && !entry->was_present && standing.state != SB_QUEUE_QUEUED && !waits))
        return;
    const uint64_t namesakes = sb_stamp_namesakes(&self->s.listing, entry->path) + entry->present +
                               (standing.state == SB_QUEUE_DONE ? 0 : 2 * self->s.generation);
    const double start_s = sb_now_s();
    if (start_s < standing.look_s &&
        entry->seen == namesakes + sb_stamp_files(&self->s.listing, (const char *const *)entry->files).hash)
        return;
    sb_judge(&self->s, entry, &standing);
    entry->seen = namesakes + sb_stamp_files(&self->s.listing, (const char *const *)entry->files).hash;
    entry->was_present = entry->present;
    const double now_s = sb_now_s(), cost_s = now_s - start_s, settled_s = entry->changed_s + queue->plan.settle_s;
    standing.look_s =
        now_s + (standing.state == SB_QUEUE_WAITING ? 20 * cost_s * (double)(self->waiting + 1)
                                                    : fmax(RECHECK_S, 100 * cost_s * (double)queue->count));
    if (standing.state == SB_QUEUE_WAITING && settled_s > start_s)
        standing.look_s = fmin(standing.look_s, settled_s);
    if (standing.state == SB_QUEUE_FAILED && standing.retry_s > now_s)
        standing.look_s = fmin(standing.look_s, standing.retry_s);
    sb_entry_update(queue, entry, &standing, &revision);
}

static void survey(scout *self, bool list)
{
    sb_queue *queue = self->s.queue;
    pthread_mutex_lock(&queue->lock);
    self->s.options = queue->options;
    self->s.generation = queue->generation;
    self->waiting = 0;
    for (size_t i = 0; i < queue->count; i++)
        self->waiting += queue->entries[i]->standing.state == SB_QUEUE_WAITING;
    pthread_mutex_unlock(&queue->lock);
    sb_error why;
    const sb_status status = list ? find_scans(self, &why) : SB_OK;
    for (int present = 0; present < 2 && status == SB_OK;
         present++) /* those that have gone give up their names first */
        for (size_t i = 0; i < queue->count && !queue->stopping; i++)
            if (queue->entries[i]->present == present)
                look_at(self, queue->entries[i]);
    pthread_mutex_lock(&queue->lock);
    if (list) {
        queue->listing_status = status;
        queue->listing_problem = status == SB_OK ? (sb_error){""} : why;
    }
    queue->surveyed = true;
    pthread_mutex_unlock(&queue->lock);
}

/* Brings a piece of the next scan into the system's file cache, once the running one has been read. Returns whether
 * there was one. */
static bool read_ahead(scout *self)
{
    sb_queue *queue = self->s.queue;
    const char *stage = queue->stage;
    pthread_mutex_lock(&queue->lock);
    const size_t next = sb_queue_next(queue);
    const sb_entry *entry = next < queue->count ? queue->entries[next] : NULL;
    const uint64_t stamp = entry ? entry->standing.stamp.hash : 0;
    pthread_mutex_unlock(&queue->lock);
    if (!entry || !entry->files || !*stage || strncmp(stage, "reading", 7) == 0 || !self->ahead.scratch)
        return false;
    if (entry != self->ahead.entry || stamp != self->ahead.stamp) {
        self->ahead.entry = entry;
        self->ahead.stamp = stamp;
        self->ahead.file = self->ahead.offset = 0;
        self->ahead.room_bytes = sb_free_memory_bytes() / 2;
    }
    const char *path = entry->files[self->ahead.file];
    if (!path || self->ahead.room_bytes < AHEAD_BYTES)
        return false;
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t bytes = file < 0 ? 0 : pread(file, self->ahead.scratch, AHEAD_BYTES, (off_t)self->ahead.offset);
    if (file >= 0)
        close(file);
    self->ahead.room_bytes -= (size_t)SB_MAX(bytes, 0);
    self->ahead.file += bytes < AHEAD_BYTES;
    self->ahead.offset = bytes < AHEAD_BYTES ? 0 : self->ahead.offset + AHEAD_BYTES;
    return true;
}

static bool goes_on(void *queue, const char *stage, double fraction)
{
    return !((sb_queue *)queue)->stopping;
}

static sb_status equip(scout *self, sb_error *err)
{
    sb_queue *queue = self->s.queue;
    sb_options light = sb_options_or_defaults(NULL);
    light.threads = 1;
    self->s.listing = (sb_listing){.left_out = queue->plan.out, .abort = &queue->stopping};
    self->ids = json_object();
    self->ahead.scratch = malloc(AHEAD_BYTES);
    sb_entry **entries = calloc(MOST_SCANS, sizeof(sb_entry *));
    pthread_mutex_lock(&queue->lock);
    queue->entries = entries;
    light.memory_bytes = queue->options.memory_bytes;
    pthread_mutex_unlock(&queue->lock);
    if (!entries)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for the queue; close other programs");
    SB_TRY(sb_context_create(&light, &self->s.context, err));
    sb_context_on_progress(self->s.context, goes_on, queue);
    return SB_OK;
}

void *sb_scout(void *argument)
{
    sb_queue *queue = argument;
    scout self = {.s.queue = queue};
    sb_error why;
    const sb_status status = equip(&self, &why);
    for (bool first = true; status == SB_OK && !queue->stopping; first = false) {
        const double start_s = sb_now_s();
        survey(&self, first || queue->plan.watch);
        const double rest_s = first ? POLL_S : fmin(fmax(POLL_S, 2 * (sb_now_s() - start_s)), RECHECK_S);
        for (const double due_s = sb_now_s() + rest_s; sb_now_s() < due_s && !queue->stopping;)
            if (!read_ahead(&self))
                usleep(20000);
    }
    pthread_mutex_lock(&queue->lock);
    if (status != SB_OK) {
        queue->listing_status = status;
        queue->listing_problem = why;
        queue->surveyed = true;
        queue->stopping = true;
    }
    pthread_mutex_unlock(&queue->lock);
    sb_listing_clear(&self.s.listing);
    sb_context_destroy(self.s.context);
    json_decref(self.ids);
    free(self.ahead.scratch);
    return NULL;
}
