#include "detector/survey.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/regression.h"
#include "device/count_steps.h"

/* The scan is cut into CELLS x CELLS cells, each of which gets a pattern and a disk of its own. A cell is sampled in
 * RUNS x RUNS runs of frames, since files with large chunks make single frames dear. */
enum { CELLS = 3, RUNS = 2, BATCH_FRAMES = 4, LONGEST_RUN = 32 };
/* A run grows until it has this many counts. */
static const double RUN_COUNTS = 2500;

typedef struct {
    float *sums, *lowest, *highest;
    double frames, place[2];
    sb_disk disk;
} cell;

typedef struct {
    sb_host *host;
    sb_reader *reader;
    const uint8_t *bad;
    size_t pixels;
    cell cells[CELLS * CELLS];
} sample;

/* Adds a frame to the cell, but for its markers, and returns how many pixels were lit. */
#define ADD_FRAME(name, type, usable)                                    \
    static size_t name(const void *frame, size_t pixels, const cell *to) \
    {                                                                    \
        size_t lit = 0;                                                  \
        for (size_t at = 0; at < pixels; at++) {                         \
            const type stored = ((const type *)frame)[at];               \
            const float value = (float)stored;                           \
            if (!(usable))                                               \
                continue;                                                \
            lit += stored != 0;                                          \
            to->sums[at] += value;                                       \
            to->lowest[at] = SB_MIN(to->lowest[at], value);              \
            to->highest[at] = SB_MAX(to->highest[at], value);            \
        }                                                                \
        return lit;                                                      \
    }
ADD_FRAME(add_uint8, uint8_t, stored != UINT8_MAX)
ADD_FRAME(add_uint16, uint16_t, stored != UINT16_MAX)
ADD_FRAME(add_uint32, uint32_t, stored != UINT32_MAX)
ADD_FRAME(add_uint64, uint64_t, stored != UINT64_MAX)
ADD_FRAME(add_int8, int8_t, stored != INT8_MAX)
ADD_FRAME(add_int16, int16_t, stored != INT16_MAX)
ADD_FRAME(add_int32, int32_t, stored != INT32_MAX)
ADD_FRAME(add_int64, int64_t, stored != INT64_MAX)
ADD_FRAME(add_float32, float, isfinite(value))
ADD_FRAME(add_float64, double, isfinite(value))

static size_t (*const ADD_FRAMES[])(const void *, size_t, const cell *) = {
    [SB_UINT8] = add_uint8,     [SB_UINT16] = add_uint16,   [SB_UINT32] = add_uint32, [SB_UINT64] = add_uint64,
    [SB_INT8] = add_int8,       [SB_INT16] = add_int16,     [SB_INT32] = add_int32,   [SB_INT64] = add_int64,
    [SB_FLOAT32] = add_float32, [SB_FLOAT64] = add_float64,
};

/* Lit pixels are a floor for the electrons, whatever the detector's gain, and a hot pixel adds only one. */
static sb_status read_run(const sample *s, cell *to, size_t row, size_t first, size_t stop, uint8_t *batch,
                          sb_error *err)
{
    const sb_scan_info *info = &s->reader->info;
    const size_t frame_bytes = s->pixels * sb_type_bytes(info->type);
    double lit = 0;
    for (size_t column = first; column < stop && lit < RUN_COUNTS; column += BATCH_FRAMES) {
        const size_t count = SB_MIN(BATCH_FRAMES, stop - column);
        SB_TRY(s->reader->frames->read(s->reader->frames, row * (size_t)info->scan[1] + column, count, batch, err));
        for (size_t i = 0; i < count; i++) {
            const uint8_t *frame = batch + i * frame_bytes;
            if (frame[0] == 0 && memcmp(frame, frame + 1, frame_bytes - 1) == 0)
                continue; /* a blank frame would make a stuck pixel seem to vary */
            lit += (double)ADD_FRAMES[info->type](frame, s->pixels, to);
            to->frames++;
            to->place[0] += sb_scan_place((double)row, info->scan[0]);
            to->place[1] += sb_scan_place((double)(column + i), info->scan[1]);
        }
    }
    return SB_OK;
}

static sb_status read_cell_in(sb_scope *scope, sample *s, size_t index, sb_error *err)
{
    const sb_scan_info *info = &s->reader->info;
    const size_t rows = (size_t)info->scan[0], columns = (size_t)info->scan[1], strips = (size_t)CELLS * RUNS;
    cell *to = &s->cells[index];
    uint8_t *batch = NULL;
    SB_NEW_IN(batch, scope, BATCH_FRAMES * s->pixels * sb_type_bytes(info->type), "a sample of frames", err);
    for (size_t at = 0; at < s->pixels; at++) {
        to->lowest[at] = INFINITY;
        to->highest[at] = -INFINITY;
    }
    uint64_t seed = index;
    for (size_t run = 0; run < (size_t)RUNS * RUNS; run++) {
        const size_t down = index / CELLS * RUNS + run / RUNS, across = index % CELLS * RUNS + run % RUNS;
        const size_t top = down * rows / strips, height = (down + 1) * rows / strips - top;
        const size_t left = across * columns / strips, width = (across + 1) * columns / strips - left;
        const size_t length = SB_MIN(width, LONGEST_RUN), first = left + (width - length) / 2;
        if (height)
            SB_TRY(read_run(s, to, top + sb_random(&seed) % height, first, first + length, batch, err));
    }
    return SB_OK;
}

static sb_status read_cell(void *job, size_t index, int worker, sb_error *err)
{
    sb_scope scope = {.host = ((sample *)job)->host};
    return sb_scope_end(&scope, read_cell_in(&scope, job, index, err));
}

static sb_status find_cell_disk(void *job, size_t index, int worker, sb_error *err)
{
    sample *s = job;
    cell *c = &s->cells[index];
    const int *size = s->reader->info.detector;
    double *sums = NULL;
    SB_NEW(sums, s->host, s->pixels, "a sample of frames", err);
    for (size_t at = 0; at < s->pixels; at++)
        sums[at] = s->bad[at] || c->lowest[at] == INFINITY ? NAN : c->sums[at];
    const sb_status status = sb_disk_find(s->host, &(sb_pattern){sums, {size[0], size[1]}}, &c->disk, err);
    sb_free(sums);
    return status;
}

static sb_pixel_record join_cells(sample *s, double *mean, float *lowest, float *highest)
{
    const sb_scan_info *info = &s->reader->info;
    sb_pixel_record record = {.mean = {mean, {info->detector[0], info->detector[1]}},
                              .lowest = lowest,
                              .highest = highest,
                              .whole_numbers = !sb_type_is_float(info->type)};
    memcpy(lowest, s->cells[0].lowest, s->pixels * sizeof *lowest);
    memcpy(highest, s->cells[0].highest, s->pixels * sizeof *highest);
    for (const cell *c = s->cells; c < s->cells + SB_COUNT(s->cells); c++) {
        record.frames += c->frames;
        for (size_t at = 0; at < s->pixels; at++) {
            mean[at] += c->sums[at];
            lowest[at] = SB_MIN(lowest[at], c->lowest[at]);
            highest[at] = SB_MAX(highest[at], c->highest[at]);
        }
    }
    for (size_t at = 0; at < s->pixels; at++)
        mean[at] = s->bad[at] || lowest[at] == INFINITY ? NAN : mean[at] / record.frames;
    return record;
}

void sb_survey_follow(sb_survey *survey, const sb_disk *disk, const sb_plane *path, double doubt_px)
{
    const sb_plane still = sb_circle(disk->center_px, 0).path;
    const double margin_px = 0.5 + disk->edge_px + doubt_px;
    path = path ? path : &still;
    survey->window = (sb_footprint){*path, sb_disk_longest_px(disk) + margin_px};
    survey->core = sb_circle(path->middle_px, fmax(0, sb_disk_shortest_px(disk) - margin_px - sb_plane_reach_px(path)));
}

/* The cell's disk of the median radius. */
static const sb_disk *usual_disk(const sample *s)
{
    double radii_px[CELLS * CELLS];
    size_t count = 0;
    for (const cell *c = s->cells; c < s->cells + SB_COUNT(s->cells); c++)
        if (c->disk.radius_px > 0)
            radii_px[count++] = c->disk.radius_px;
    const double median_px = sb_quantile(radii_px, count, 0.5);
    const cell *usual = s->cells;
    while (count && usual->disk.radius_px != median_px)
        usual++;
    return &usual->disk;
}

/* Follows the cells' disks if they clearly move, and else takes that of the whole sample, which has less noise. */
static void trace_disk(const sample *s, const sb_disk *overall, sb_survey *survey)
{
    const sb_disk *usual = usual_disk(s);
    sb_sighting sightings[CELLS * CELLS];
    size_t count = 0, sampled = 0;
    for (const cell *c = s->cells; c < s->cells + SB_COUNT(s->cells); c++) {
        sampled += c->frames > 0;
        if (fabs(c->disk.radius_px - usual->radius_px) < 0.1 * usual->radius_px)
            sightings[count++] = (sb_sighting){{c->place[0] / c->frames, c->place[1] / c->frames},
                                               {c->disk.center_px[0], c->disk.center_px[1]}};
    }
    const sb_plane path = sb_plane_fit(sightings, count);
    double miss_px = 0;
    for (size_t at = 0; at < count; at++)
        miss_px = fmax(miss_px, sb_plane_miss_px(&path, &sightings[at]));
    if (2 * count > sampled && (sb_plane_reach_px(&path) > 3 * miss_px || overall->radius_px == 0))
        sb_survey_follow(survey, usual, &path, miss_px);
    else if (overall->radius_px > 0)
        sb_survey_follow(survey, overall, NULL, 0);
}

static sb_status survey_in(sb_scope *scope, sb_reader *reader, sb_survey *survey, uint8_t *bad, sb_error *err)
{
    sample s = {.host = scope->host, .reader = reader, .bad = bad, .pixels = sb_area(reader->info.detector)};
    float *extremes = NULL;
    double *mean = NULL;
    SB_NEW_IN(extremes, scope, 2 * s.pixels, "a sample of frames", err);
    SB_NEW_IN(mean, scope, s.pixels, "a sample of frames", err);
    for (cell *c = s.cells; c < s.cells + SB_COUNT(s.cells); c++) {
        SB_NEW_IN(c->sums, scope, 3 * s.pixels, "a sample of frames", err);
        c->lowest = c->sums + s.pixels;
        c->highest = c->lowest + s.pixels;
    }
    for (size_t at = 0; at < s.pixels && reader->flagged; at++)
        bad[at] = reader->flagged[at] ? SB_PIXEL_FLAGGED : SB_PIXEL_GOOD;

    SB_TRY(sb_parallel(s.host, SB_COUNT(s.cells), read_cell, &s, err));
    const sb_pixel_record record = join_cells(&s, mean, extremes, extremes + s.pixels);
    sb_mark_stuck_pixels(&record, bad);
    SB_TRY(sb_parallel(s.host, SB_COUNT(s.cells), find_cell_disk, &s, err));
    for (size_t at = 0; at < s.pixels; at++)
        mean[at] = bad[at] ? NAN : mean[at];
    sb_disk overall;
    SB_TRY(sb_disk_find(s.host, &record.mean, &overall, err));
    trace_disk(&s, &overall, survey);
    SB_TRY(sb_measure_grain(s.host, &record, bad, survey, err));
    SB_TRY(sb_mark_faulty_pixels(s.host, &record, survey, bad, err));
    return sb_find_wrapping(s.host, reader->frames, &record, bad, survey, err);
}

sb_status sb_survey_scan(sb_host *host, sb_reader *reader, sb_survey *survey, uint8_t *bad, sb_error *err)
{
    *survey = (sb_survey){0};
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, survey_in(&scope, reader, survey, bad, err));
}
