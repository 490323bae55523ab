#include "methods/multislice/patterns.h"

#include <string.h>

#include "base/numbers.h"

/* Patterns are kept only up to this size, and this share of the room. */
static const size_t MOST_KEPT_BYTES = (size_t)256 << 20, ROOM_SHARES = 6;
/* Enough patterns at a time to keep a device busy. */
enum { USUAL_SLOTS = 256 };

static uint32_t position_of(const sb_patterns *p, uint32_t number)
{
    const sb_raster *r = &p->raster;
    const uint32_t row = r->first[0] + number / r->size[1] * r->stride[0];
    return row * p->job->scan->reader->info.scan[1] + r->first[1] + number % r->size[1] * r->stride[1];
}

bool sb_pattern_is_usable(const sb_patterns *patterns, uint32_t number)
{
    return !patterns->job->measured.unusable[position_of(patterns, number)];
}

/* NULL numbers stand for the slots' own. */
static sb_status decode(sb_patterns *p, const uint32_t *numbers, size_t count, sb_error *err)
{
    sb_counts *counts = p->descanned ? p->descanned : p->job->scan->counts;
    for (size_t first = 0; first < count; first += p->decoded) {
        const size_t some = SB_MIN(p->decoded, count - first);
        for (size_t i = 0; i < some; i++)
            p->positions[i] = position_of(p, numbers ? numbers[first + i] : (uint32_t)(first + i));
        SB_TRY(sb_counts_patterns(counts, p->positions, some, p->pixels, p->pixel_count, &p->boxes, err));
        SB_TRY(p->device->multislice->prepare(p->device, &p->boxes, &p->grid->binning, some, first, &p->cells, err));
    }
    return SB_OK;
}

/* The detector's own descanned counts hold only the disk. */
static sb_status descan(sb_patterns *p, sb_error *err)
{
    const sb_plane *plane = &p->job->measured.drift.plane;
    sb_drift drift;
    memcpy(drift.along_rows_px, plane->along_px[0], sizeof drift.along_rows_px);
    memcpy(drift.along_columns_px, plane->along_px[1], sizeof drift.along_columns_px);
    uint8_t *keep = NULL;
    SB_NEW(keep, p->device->host, sb_area(p->job->scan->reader->info.detector), "a detector mask", err);
    for (size_t i = 0; i < p->pixel_count; i++)
        keep[p->pixels[i]] = 1;
    const sb_status status = sb_counts_descan(p->job->scan->counts, &drift, NULL, keep, &p->descanned, err);
    sb_free(keep);
    return status;
}

/* Counts that are not resident read the file for each call, so those take all the patterns that fit. */
static void plan_slots(sb_patterns *p, size_t box_bytes, size_t slot_bytes)
{
    const sb_memory_steps *memory = p->device->memory;
    const size_t all = sb_area(p->raster.size);
    const size_t room = SB_MIN(memory->room_bytes(p->device) / ROOM_SHARES, memory->largest_bytes(p->device));
    const bool resident = sb_counts_are_resident(p->job->scan->counts);
    const size_t most = resident ? SB_MIN(all, USUAL_SLOTS) : all;
    p->all_kept = all * slot_bytes <= (resident ? SB_MIN(room, MOST_KEPT_BYTES) : room);
    p->slots = p->all_kept ? all : SB_MAX(1, SB_MIN(most, room / slot_bytes));
    p->decoded = SB_MAX(1, SB_MIN(most, room / box_bytes));
}

sb_status sb_patterns_open(const sb_job *job, const sb_wave_grid *grid, sb_raster raster, sb_patterns *p, sb_error *err)
{
    const char *what = "the patterns";
    const int box[2] = {grid->binning.cells[0] * grid->bin, grid->binning.cells[1] * grid->bin};
    sb_device *device = sb_counts_device(job->scan->counts);
    *p = (sb_patterns){.job = job, .grid = grid, .raster = raster, .device = device, .pixel_count = sb_area(box)};
    SB_NEW(p->pixels, device->host, p->pixel_count, what, err);
    bool missing = false;
    for (size_t i = 0; i < p->pixel_count; i++)
        p->pixels[i] = (uint32_t)sb_box_pixel(job, grid, (int)(i / box[1]), (int)(i % box[1]), &missing);
    if (job->measured.drift_removed)
        SB_TRY(descan(p, err));
    const size_t box_bytes = p->pixel_count * sizeof(float), slot_bytes = sizeof(float) * grid->side * grid->side;
    plan_slots(p, box_bytes, slot_bytes);
    SB_NEW(p->positions, device->host, p->decoded, what, err);
    SB_TRY(device->memory->allocate(device, p->decoded * box_bytes, what, &p->boxes, err));
    SB_TRY(device->memory->allocate(device, p->slots * slot_bytes, what, &p->cells, err));
    if (p->all_kept) {
        SB_TRY(decode(p, NULL, p->slots, err));
        device->memory->release(device, &p->boxes);
    }
    return SB_OK;
}

sb_status sb_patterns_fetch(sb_patterns *patterns, const uint32_t *numbers, size_t count, sb_placed_pattern *placements,
                            sb_error *err)
{
    for (size_t i = 0; i < count; i++)
        placements[i].slot = (int)(patterns->all_kept ? numbers[i] : i);
    return patterns->all_kept ? SB_OK : decode(patterns, numbers, count, err);
}

void sb_patterns_release(sb_patterns *patterns)
{
    if (!patterns->device)
        return;
    patterns->device->memory->release(patterns->device, &patterns->boxes);
    patterns->device->memory->release(patterns->device, &patterns->cells);
    sb_counts_release(patterns->descanned);
    sb_free(patterns->pixels);
    sb_free(patterns->positions);
    *patterns = (sb_patterns){0};
}
