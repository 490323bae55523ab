/* Whether a scan is finished, whole, still arriving or broken. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/input.h"
#include "base/numbers.h"
#include "detector/scan.h"
#include "pipeline/settings.h"
#include "queue/index.h"
#include "queue/job.h"
#include "queue/queue.h"

enum { SAMPLED_FRAMES = 16 };

/* A writer that reserves the whole file first leaves frames that are all zero, or cannot be read. */
static bool has_blank_frames(sb_scan *scan)
{
    sb_reader *reader = scan->reader;
    const size_t frames = sb_area(reader->info.scan);
    const size_t bytes = sb_area(reader->info.detector) * sb_type_bytes(reader->info.type);
    sb_error ignored;
    uint8_t *frame = sb_alloc(&scan->context->host, bytes + 1, 1, "a frame", &ignored);
    bool blank = !frame;
    for (size_t i = SAMPLED_FRAMES; i-- > 0 && !blank;)
        blank = reader->frames->read(reader->frames, i * (frames - 1) / (SAMPLED_FRAMES - 1), 1, frame, &ignored) !=
                    SB_OK ||
                memcmp(frame, frame + 1, bytes) == 0; /* the spare byte is zero */
    sb_free(frame);
    return blank;
}

/* Why more may be to come of a scan that opens; NULL if nothing suggests so. */
static const char *why_not_proven_whole(const sb_poller *s, sb_entry *entry, sb_scan *scan)
{
    const sb_settings settings = sb_scan_settings(scan, &s->options);
    entry->preallocated = entry->preallocated || has_blank_frames(scan);
    if (entry->preallocated)
        return "its frames may be written in place";
    if (!sb_scan_proven_whole(scan) || sb_path_ends(entry->path, ".raw"))
        return "its files do not show that it is whole";
    if (sb_check_microscope(scan, &settings.optics, NULL) != SB_OK ||
        (s->steps_are_recorded && isnan(sb_scan_describe(scan)->recorded.scan_step_A[0])))
        return "a file with the microscope's settings may follow";
    return NULL;
}

static void remember_files(sb_entry *entry, const char *const *files)
{
    size_t count = 0, bytes = 0;
    for (; files[count]; count++)
        bytes += strlen(files[count]) + 1;
    free(entry->files);
    if (!(entry->files = calloc((count + 1) * sizeof(char *) + bytes, 1)))
        return;
    char *text = (char *)(entry->files + count + 1);
    for (size_t i = 0; i < count; i++) {
        entry->files[i] = text;
        text = stpcpy(text, files[i]) + 1;
    }
}

/* Returns whether the files have been as they are for long enough. Our own clock tells: a share's may be wrong. */
static bool has_settled(const sb_poller *s, sb_entry *entry, sb_scan_status *scan_status, sb_stamp stamp)
{
    if (stamp.hash != scan_status->stamp.hash) {
        entry->changed_s = sb_now_s();
        scan_status->failures = 0;
    }
    scan_status->stamp = stamp;
    return !s->queue->plan.watch || sb_now_s() - entry->changed_s >= s->queue->plan.settle_s;
}

static bool claim_folder(const sb_poller *s, sb_entry *entry, sb_scan_status *scan_status)
{
    sb_bytes folder;
    sb_error why;
    if (entry->folder)
        return true;
    if (sb_queue_place(s->queue->plan.out, entry->path, &folder, &why) != SB_OK) {
        sb_set_status(scan_status, SB_QUEUE_FAILED, why.message);
        scan_status->retry_s = sb_now_s() + fmax(s->queue->plan.settle_s, 0.1); /* the disk may be full */
        return false;
    }
    pthread_mutex_lock(&s->queue->lock);
    entry->folder = folder.data;
    pthread_mutex_unlock(&s->queue->lock);
    return true;
}

static void check_unopened(const sb_poller *s, sb_entry *entry, sb_scan_status *scan_status, sb_status status,
                           const char *reason)
{
    sb_stamp stamp = sb_stamp_files(NULL, (const char *[]){entry->path, NULL});
    stamp.hash = sb_hash_text(stamp.hash ^ sb_stamp_namesakes(&s->listing, entry->path), reason);
    const bool settled = has_settled(s, entry, scan_status, stamp);
    const bool waits = !settled || (status == SB_INCOMPLETE && s->queue->plan.watch);
    sb_set_status(scan_status, waits ? SB_QUEUE_WAITING : SB_QUEUE_FAILED, reason);
    scan_status->worth_telling = settled;
    if (settled)
        claim_folder(s, entry, scan_status);
}

static void check_opened(sb_poller *s, sb_entry *entry, sb_scan_status *scan_status, sb_scan *scan)
{
    const sb_queue_plan *plan = &s->queue->plan;
    const uint64_t earlier = scan_status->stamp.hash;
    remember_files(entry, sb_scan_files(scan));
    const bool settled = has_settled(s, entry, scan_status, sb_stamp_files(NULL, sb_scan_files(scan)));
    if (!claim_folder(s, entry, scan_status))
        return;
    if (sb_queue_is_finished(scan, plan->watch ? NULL : &s->options, entry->folder)) {
        scan_status->skipped = scan_status->skipped || scan_status->state != SB_QUEUE_DONE;
        sb_set_status(scan_status, SB_QUEUE_DONE, "");
        return;
    }
    if (scan_status->failures && scan_status->failed_with == scan_status->stamp.hash + s->generation &&
        sb_now_s() < scan_status->retry_s)
        return;
    /* The same files with new contents are being written over, in an order that nothing shows. */
    entry->preallocated |= scan_status->state == SB_QUEUE_DONE && scan_status->stamp.hash != earlier;
    const char *unproven = settled ? NULL : why_not_proven_whole(s, entry, scan);
    char reason[256] = "";
    if (unproven)
        snprintf(reason, sizeof reason, "%s, so it starts once it has been unchanged for %g s", unproven,
                 plan->settle_s);
    else
        s->steps_are_recorded = !isnan(sb_scan_describe(scan)->recorded.scan_step_A[0]);
    sb_set_status(scan_status, unproven ? SB_QUEUE_WAITING : SB_QUEUE_QUEUED, reason);
}

/* An EMPAD's .raw is a scan until its XML comes. */
static bool is_no_scan(const char *path)
{
    return !sb_path_ends(path, ".raw") && sb_file_role_of(path) == SB_FILE_PART;
}

/* As an image that was saved beside the scans is, by us or by the microscope. */
static bool is_one_image(const sb_scan *scan)
{
    return sb_area(sb_scan_describe(scan)->scan) == 1 && sb_scan_proven_whole(scan);
}

void sb_check_readiness(sb_poller *poller, sb_entry *entry, sb_scan_status *scan_status)
{
    if (!entry->present || (!entry->named && is_no_scan(entry->path))) {
        const bool done = entry->folder && sb_input_exists(entry->folder); /* as when scans are moved to an archive */
        sb_set_status(scan_status, done ? SB_QUEUE_DONE : SB_QUEUE_ABSENT, "");
        return;
    }
    sb_scan *scan = NULL;
    sb_error why;
    if (!entry->named && !sb_input_exists(entry->path)) {
        sb_explain(&why, "its data files have come, but not %s", sb_path_name(entry->path));
        check_unopened(poller, entry, scan_status, SB_INCOMPLETE, why.message);
        return;
    }
    const sb_status status = sb_scan_open(poller->context, entry->path, &poller->options, &scan, &why);
    if (status == SB_CANCELLED)
        return;
    if (status != SB_OK)
        check_unopened(poller, entry, scan_status, status, why.message);
    else if (!entry->named &&
             (is_one_image(scan) || strcmp(sb_path_name(sb_scan_files(scan)[0]), sb_path_name(entry->path)) != 0))
        sb_set_status(scan_status, SB_QUEUE_ABSENT, "");
    else
        check_opened(poller, entry, scan_status, scan);
    sb_scan_close(scan);
}
