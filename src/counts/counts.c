/* Loading, and the windows of pixels that stand in for the whole when memory is short. */
#include <math.h>
#include <string.h>

#include "counts/state.h"

static sb_status create(sb_device *device, const int scan[2], const int detector[2], const uint8_t *keep,
                        sb_counts **made, sb_error *err)
{
    const char *what = "the scan's masks";
    SB_NEW(*made, device->host, 1, what, err);
    sb_counts *counts = *made;
    *counts = (sb_counts){.device = device,
                          .memory = {.host = device->host},
                          .totals = {.scan = {scan[0], scan[1]}, .detector = {detector[0], detector[1]}},
                          .pixels = sb_area(detector),
                          .positions = sb_area(scan)};
    SB_NEW_IN(counts->keep, &counts->memory, counts->pixels, what, err);
    SB_NEW_IN(counts->list, &counts->memory, counts->pixels, what, err);
    for (size_t i = 0; i < counts->pixels; i++)
        counts->keep[i] = !keep || keep[i];
    return SB_OK;
}

static void drop_store(sb_counts *counts)
{
    counts->device->counts->release(counts->device, counts->store);
    counts->store = NULL;
}

void sb_counts_release(sb_counts *counts)
{
    if (!counts)
        return;
    drop_store(counts);
    counts->device->memory->release(counts->device, &counts->last_detector.image);
    sb_scope_end(&counts->memory, SB_OK);
    sb_free(counts);
}

/* Passes the status through, and releases counts that are only half made. */
static sb_status finish(sb_counts **counts, sb_status status)
{
    if (status != SB_OK) {
        sb_counts_release(*counts);
        *counts = NULL;
    }
    return status;
}

/* Sets up the job that loads the pixels marked in `held`. */
static sb_load_job *plan_job(sb_counts *counts, bool with_totals)
{
    const size_t free_bytes = counts->device->memory->room_bytes(counts->device);
    sb_load_job *job = &counts->job;
    *job =
        (sb_load_job){.frames = counts->narrow ? sb_frames_narrowed(counts->frames, counts->repair, &counts->narrowed)
                                               : counts->frames,
                      .scan = {counts->totals.scan[0], counts->totals.scan[1]},
                      .kept = counts->held_list,
                      .bad = counts->bad,
                      .repair = counts->repair,
                      .room_bytes = SB_MIN(counts->room_bytes, free_bytes - free_bytes / 32),
                      .stage = with_totals ? "reading" : "reading again"};
    for (size_t pixel = 0; pixel < counts->pixels; pixel++)
        if (counts->held[pixel])
            counts->held_list[job->kept_count++] = pixel;
    if (with_totals) {
        job->pattern_sums = memset(counts->pattern_sums, 0, counts->pixels * sizeof(sb_word));
        job->frame_sums = memset(counts->frame_sums, 0, counts->positions * sizeof(sb_word));
        job->markers = memset(counts->markers, 0, counts->pixels * sizeof *counts->markers);
    }
    counts->type = job->frames->type;
    return job;
}

/* Brings the totals up to the first `end` frames. */
static void note_loaded(sb_counts *counts, size_t end)
{
    for (size_t i = 0; i < counts->pixels; i++)
        counts->mean_pattern[i] = sb_word_value(counts->pattern_sums[i], counts->type) / (double)end;
    for (size_t i = counts->loaded; i < end; i++)
        counts->frame_values[i] = sb_word_value(counts->frame_sums[i], counts->type);
    counts->loaded = end;
    counts->totals.resident_bytes = counts->job.bytes;
    counts->last_detector.valid = counts->last_region.valid = false;
}

/* Loads every frame. If there is no room, window_pixels becomes a smaller number to try. */
static sb_status load_held(sb_counts *counts, bool with_totals, sb_error *err)
{
    sb_load_job *job = plan_job(counts, with_totals);
    counts->device->host->loading = true;
    sb_status status = sb_store_load(counts->device, job, &counts->store, err);
    counts->device->host->loading = false;
    if (counts->reader && (status = sb_reader_verify(counts->reader, status, err)) != SB_OK)
        drop_store(counts);
    if (status == SB_OK)
        counts->totals.resident_bytes = job->bytes;
    if (status == SB_NO_MEMORY) {
        const double share = job->bytes > job->room_bytes ? 0.94 * (double)job->room_bytes / (double)job->bytes : 0.5;
        counts->window_pixels = (size_t)(share * (double)job->kept_count);
    }
    return status;
}

/* The first pass holds as many of the kept pixels as fit, even none. */
static sb_status load_first(sb_counts *counts, sb_error *err)
{
    counts->window_pixels = counts->pixels;
    for (;;) {
        size_t kept = 0;
        for (size_t pixel = 0; pixel < counts->pixels; pixel++) {
            kept += counts->keep[pixel];
            counts->held[pixel] = counts->keep[pixel] && kept <= counts->window_pixels;
        }
        const size_t tried = counts->window_pixels;
        counts->complete = kept <= tried;
        const sb_status status = load_held(counts, true, err);
        if (status == SB_BAD_INPUT && counts->narrow && counts->narrowed.misfit)
            counts->narrow = false;
        else if (status != SB_NO_MEMORY || counts->window_pixels >= tried)
            return status;
    }
}

static sb_status prepare(sb_counts *counts, sb_frames *frames, const sb_load_plan *plan, sb_error *err)
{
    const char *what = "the scan's totals";
    sb_scope *memory = &counts->memory;
    counts->frames = frames;
    counts->file_type = frames->type;
    counts->repair = plan->repair;
    SB_NEW_IN(counts->markers, memory, counts->pixels, what, err);
    SB_NEW_IN(counts->mean_pattern, memory, counts->pixels, what, err);
    SB_NEW_IN(counts->frame_values, memory, counts->positions, what, err);
    SB_NEW_IN(counts->pattern_sums, memory, counts->pixels, what, err);
    SB_NEW_IN(counts->frame_sums, memory, counts->positions, what, err);
    SB_NEW_IN(counts->held, memory, counts->pixels, what, err);
    if (plan->bad) {
        SB_NEW_IN(counts->bad, memory, counts->pixels, what, err);
        memcpy(counts->bad, plan->bad, counts->pixels);
    }
    /* The work that follows needs room too. */
    const size_t free_bytes = counts->device->memory->room_bytes(counts->device);
    const size_t spared_bytes = ((size_t)64 << 20) + 250 * counts->positions;
    counts->room_bytes =
        free_bytes - SB_MAX(SB_MIN(spared_bytes, free_bytes / 4 * 3), SB_MIN(plan->spare_bytes, free_bytes / 16 * 15));
    SB_NEW_IN(counts->held_list, memory, counts->pixels, "the list of pixels", err);
    counts->totals.mean_pattern = counts->mean_pattern;
    counts->totals.frame_sums = counts->frame_values;
    counts->totals.markers = counts->markers;
    return SB_OK;
}

sb_status sb_counts_load(sb_device *device, sb_reader *reader, const sb_load_plan *plan, sb_counts **counts,
                         sb_error *err)
{
    SB_TRY(finish(counts, create(device, reader->info.scan, reader->info.detector, plan->keep, counts, err)));
    SB_TRY(finish(counts, prepare(*counts, reader->frames, plan, err)));
    (*counts)->reader = reader;
    (*counts)->narrow = sb_type_may_narrow(reader->info.type);
    SB_TRY(finish(counts, load_first(*counts, err)));
    note_loaded(*counts, (*counts)->positions);
    return SB_OK;
}

sb_status sb_counts_begin(sb_device *device, sb_frames *frames, const int scan[2], const sb_load_plan *plan,
                          sb_counts **counts, sb_error *err)
{
    SB_TRY(finish(counts, create(device, scan, frames->size, plan->keep, counts, err)));
    SB_TRY(finish(counts, prepare(*counts, frames, plan, err)));
    memcpy((*counts)->held, (*counts)->keep, (*counts)->pixels);
    (*counts)->complete = true;
    return finish(counts, device->counts->begin(device, plan_job(*counts, true), &(*counts)->store, err));
}

sb_status sb_counts_append(sb_counts *counts, size_t arrived, sb_error *err)
{
    const size_t end = arrived >= counts->positions ? counts->positions : arrived - arrived % SB_BLOCK_POSITIONS;
    if (end <= counts->loaded)
        return SB_OK;
    SB_TRY(counts->device->counts->append(counts->device, counts->store, end, err));
    note_loaded(counts, end);
    return SB_OK;
}

size_t sb_counts_loaded(const sb_counts *counts)
{
    return (counts->source ? counts->source : counts)->loaded;
}

static sb_status fill_blanks(sb_counts *view, const uint8_t *blank, sb_error *err)
{
    const char *what = "the blank frames";
    uint8_t *mask = NULL;
    double *mean = NULL;
    float *fill = NULL;
    SB_NEW_IN(mask, &view->memory, view->positions, what, err);
    SB_NEW_IN(mean, &view->memory, view->pixels, what, err);
    SB_NEW_IN(fill, &view->memory, view->pixels, what, err);
    for (size_t i = 0; i < view->positions; i++)
        mask[i] = !blank[i];
    /* Without drift the source has the same mean, and needs only take the blanks off its totals. */
    SB_TRY(sb_counts_mean_pattern(sb_drift_is_zero(&view->shift.drift) ? view->source : view, mask, mean, err));
    for (size_t i = 0; i < view->pixels; i++)
        fill[i] = (float)mean[i];
    drop_store(view);
    view->shift.blank = memcpy(mask, blank, view->positions);
    view->shift.fill = fill;
    return SB_OK;
}

sb_status sb_counts_descan(sb_counts *counts, const sb_drift *drift, const uint8_t *blank, const uint8_t *keep,
                           sb_counts **view, sb_error *err)
{
    *view = NULL;
    for (int axis = 0; axis < 2; axis++)
        if (counts->source || !(fabs(drift->along_rows_px[axis]) + fabs(drift->along_columns_px[axis]) < 1e6))
            return sb_fail(err, SB_BAD_INPUT, "the disk's drift cannot be taken out of this scan; use --descan none");
    SB_TRY(finish(view, create(counts->device, counts->totals.scan, counts->totals.detector, keep, view, err)));
    (*view)->totals = counts->totals;
    (*view)->type = SB_FLOAT32;
    (*view)->source = counts;
    (*view)->shift.drift = *drift;
    return blank ? finish(view, fill_blanks(*view, blank, err)) : SB_OK;
}

const sb_count_totals *sb_counts_totals(const sb_counts *counts)
{
    return &counts->totals;
}

sb_device *sb_counts_device(const sb_counts *counts)
{
    return counts->device;
}

bool sb_counts_are_resident(const sb_counts *counts)
{
    return (counts->source ? counts->source : counts)->complete;
}

bool sb_counts_keeps(const sb_counts *counts, const uint8_t *detector_mask)
{
    for (size_t i = 0; i < counts->pixels; i++)
        if (!counts->keep[i] && (!detector_mask || detector_mask[i]))
            return false;
    return true;
}

/* Counts the file's pixels that one pixel of `counts` is made from and that are not held, and with `take` holds them.
 */
static size_t lacking(const sb_counts *counts, sb_counts *file, uint32_t pixel, bool take)
{
    const int *detector = counts->totals.detector, at[2] = {(int)(pixel / detector[1]), (int)(pixel % detector[1])};
    int first[2], last[2];
    for (int axis = 0; axis < 2; axis++) {
        const double drift_px =
            fabs(counts->shift.drift.along_rows_px[axis]) + fabs(counts->shift.drift.along_columns_px[axis]);
        const int reach = counts->source ? (int)(drift_px / 2) + 1 : 0;
        first[axis] = SB_MAX(at[axis] - reach, 0);
        last[axis] = SB_MIN(at[axis] + reach, detector[axis] - 1);
    }
    size_t count = 0;
    for (size_t row = first[0]; row <= (size_t)last[0]; row++) {
        for (size_t i = row * detector[1] + first[1]; i <= row * detector[1] + last[1]; i++) {
            count += file->keep[i] && !file->held[i];
            file->held[i] |= take && file->keep[i];
        }
    }
    return count;
}

/* Replaces the window with one that starts at the head of the list. */
static sb_status move_window(const sb_counts *counts, sb_counts *file, const uint32_t *pixels, size_t count,
                             size_t least, size_t *ready, sb_error *err)
{
    drop_store(file);
    for (;;) {
        memset(file->held, 0, file->pixels);
        size_t held = 0;
        for (*ready = 0; *ready < count && (*ready < least || held < file->window_pixels); ++*ready)
            held += lacking(counts, file, pixels[*ready], true);
        const size_t tried = file->window_pixels;
        const sb_status status = load_held(file, false, err);
        if (status != SB_NO_MEMORY || *ready <= least || file->window_pixels >= tried)
            return status;
    }
}

sb_status sb_counts_hold(sb_counts *counts, const uint32_t *pixels, size_t count, size_t least, const sb_store **store,
                         size_t *ready, sb_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (pixels[i] >= counts->pixels || !counts->keep[pixels[i]])
            return sb_fail(err, SB_BAD_OPTION, "detector pixel %u was not loaded; load the whole scan", pixels[i]);
    sb_counts *file = counts->source ? counts->source : counts;
    *ready = count;
    if (counts->source && (!file->complete || counts->loaded != file->loaded)) {
        drop_store(counts); /* its view may be of an earlier window, or of fewer frames */
        counts->loaded = file->loaded;
    }
    if (!file->complete) {
        least = SB_MIN(SB_MAX(least, 1), count);
        for (*ready = 0; file->store && *ready < count && !lacking(counts, file, pixels[*ready], false);)
            ++*ready;
        if (*ready < least || !file->store)
            SB_TRY(move_window(counts, file, pixels, count, least, ready, err));
    }
    if (!counts->store)
        SB_TRY(counts->device->counts->shift(counts->device, file->store, &counts->shift, &counts->store, err));
    *store = counts->store;
    return SB_OK;
}
