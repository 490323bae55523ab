/* Turns expected patterns into frames as a camera would record them. */
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/input.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/output.h"
#include "detector/descan.h"
#include "device/cpu/cpu.h"
#include "optics/optics.h"
#include "runtime/context.h"
#include "simulate/raster.h"
#include "simulate/settings.h"
#include "simulate/sharing.h"
#include "simulate/streams.h"
#include "simulate/waves.h"
#include "write/arina.h"

/* sb_fft2() uses its device's threads, so each worker has a device with one. */
typedef struct {
    sb_host host;
    sb_device *cpu;
    float *work, *pattern, *moved, *shared;
    uint16_t *levels;
    uint32_t *counts, *hits;
} worker_kit;

typedef struct {
    sb_scope scope;
    const sb_context *context;
    const sb_simulation *settings;
    size_t pixels, batch_frames;
    sb_waves waves;
    worker_kit *kits;
    sb_noise_tables *noise;
    uint16_t *tile; /* the noise levels of every distinct position, if the patterns repeat */
    uint32_t *bad;  /* the flagged pixels, then the stuck ones */
    uint8_t *flagged;
    char *frames; /* for sb_simulate_counts() */
} camera;

static sb_status expect(const camera *c, worker_kit *kit, size_t row, size_t column, sb_error *err)
{
    const int tile_row = (int)row % sb_distinct_positions(c->settings, 0),
              tile_column = (int)column % sb_distinct_positions(c->settings, 1);
    double error_A[2];
    sb_raster_error(c->settings, row, column, error_A);
    SB_TRY(sb_waves_pattern(&c->waves, kit->cpu, tile_row, tile_column, error_A, kit->work, kit->pattern, err));
    for (size_t at = 0; at < c->pixels; at++)
        kit->pattern[at] += (float)c->settings->background;
    return SB_OK;
}

static sb_status fill_tile(void *job, size_t index, int worker, sb_error *err)
{
    camera *c = job;
    const size_t rows = (size_t)sb_distinct_positions(c->settings, 0),
                 columns = (size_t)sb_distinct_positions(c->settings, 1);
    uint64_t seed = sb_simulation_stream(c->settings, SB_DRAW_LEVELS, index);
    SB_TRY(expect(c, &c->kits[worker], index / columns, index % columns, err));
    sb_noise_levels(c->kits[worker].pattern, c->pixels, &seed, c->tile + index * c->pixels);
    return worker ? SB_OK : sb_report(c->scope.host, "propagating", (double)index / (double)(rows * columns), err);
}

static bool drifts(const sb_simulation *s)
{
    return s->descan_px[0][0] || s->descan_px[0][1] || s->descan_px[1][0] || s->descan_px[1][1];
}

static const float *drift(const sb_simulation *s, size_t row, size_t column, worker_kit *kit)
{
    if (!drifts(s))
        return kit->pattern;
    int whole[2];
    float part[2];
    for (int axis = 0; axis < 2; axis++) {
        const double back_px = -sb_scan_place((double)row, s->scan[0]) * s->descan_px[0][axis] -
                               sb_scan_place((double)column, s->scan[1]) * s->descan_px[1][axis];
        whole[axis] = (int)floor(back_px);
        part[axis] = (float)(back_px - whole[axis]);
    }
    memset(kit->moved, 0, sb_area(s->detector) * sizeof *kit->moved);
    for (int corner = 0; corner < 4; corner++) {
        const int down = corner / 2, across = corner % 2, rows = s->detector[0], columns = s->detector[1];
        const float weight = (down ? part[0] : 1 - part[0]) * (across ? part[1] : 1 - part[1]);
        for (int r = 0; r < rows; r++) {
            const float *line = kit->pattern + (size_t)SB_MIN(rows - 1, SB_MAX(0, r + whole[0] + down)) * columns;
            for (int k = 0; k < columns; k++)
                kit->moved[r * columns + k] += weight * line[SB_MIN(columns - 1, SB_MAX(0, k + whole[1] + across))];
        }
    }
    return kit->moved;
}

/* Blocks of a fixed length are vectorised at -O2. */
#define NARROW(name, type, ceiling)                                                       \
    static void name(const uint32_t *restrict counts, size_t count, void *restrict frame) \
    {                                                                                     \
        size_t at = 0;                                                                    \
        for (; at + 16 <= count; at += 16)                                                \
            for (size_t i = 0; i < 16; i++)                                               \
                ((type *)frame)[at + i] = (type)SB_MIN((int32_t)counts[at + i], ceiling); \
        for (; at < count; at++)                                                          \
            ((type *)frame)[at] = (type)SB_MIN((int32_t)counts[at], ceiling);             \
    }
NARROW(narrow_to_8, uint8_t, UINT8_MAX)
NARROW(narrow_to_16, uint16_t, UINT16_MAX)

static void store(const camera *c, const float *means, uint32_t *counts, void *frame)
{
    const sb_simulation *s = c->settings;
    const uint32_t stuck = s->type == SB_UINT8 ? 200 : 30000;
    const uint32_t marker = s->type == SB_UINT32 ? UINT32_MAX : UINT16_MAX;
    if (s->type == SB_FLOAT32)
        for (size_t at = 0; at < c->pixels; at++)
            ((float *)frame)[at] = means[at] + (float)s->pedestal;
    else if (s->pedestal)
        for (size_t at = 0; at < c->pixels; at++)
            counts[at] += (uint32_t)s->pedestal;
    for (int at = s->flagged_pixels + s->stuck_pixels - 1; at >= 0; at--)
        if (s->type == SB_FLOAT32)
            ((float *)frame)[c->bad[at]] = at < s->flagged_pixels ? NAN : (float)stuck;
        else
            counts[c->bad[at]] = at < s->flagged_pixels ? marker : stuck;
    if (s->type == SB_UINT8)
        narrow_to_8(counts, c->pixels, frame);
    else if (s->type == SB_UINT16)
        narrow_to_16(counts, c->pixels, frame);
    else if (s->type == SB_UINT32)
        memcpy(frame, counts, c->pixels * sizeof *counts);
}

static sb_status make_frame(const camera *c, worker_kit *kit, size_t index, void *frame, sb_error *err)
{
    const sb_simulation *s = c->settings;
    const size_t row = index / (size_t)s->scan[1], column = index % (size_t)s->scan[1];
    const size_t tile_columns = (size_t)sb_distinct_positions(s, 1);
    const size_t tile_row = row % (size_t)sb_distinct_positions(s, 0), tile_column = column % tile_columns;
    const uint16_t *levels = c->tile ? c->tile + (tile_row * tile_columns + tile_column) * c->pixels : NULL;
    const float *means = kit->pattern;
    uint64_t seed = sb_simulation_stream(c->settings, SB_DRAW_COUNTS, index);
    if (!levels)
        SB_TRY(expect(c, kit, row, column, err));
    if (!levels || drifts(s) || s->sharing) {
        for (size_t at = 0; levels && at < c->pixels; at++)
            kit->pattern[at] = sb_noise_mean(levels[at]);
        means = drift(s, row, column, kit);
        sb_noise_levels(means, c->pixels, &seed, kit->levels);
        levels = kit->levels;
    }
    if (s->type == SB_FLOAT32) {
        sb_share_means(means, s->detector, s->sharing, kit->shared);
        means = kit->shared;
    } else if (s->sharing) {
        const sb_sharing_work work = {.means = kit->shared, .levels = kit->levels, .hits = kit->hits};
        sb_share_draw(c->noise, means, s->detector, s->sharing, &seed, &work, kit->counts);
    } else {
        sb_noise_draw(c->noise, levels, c->pixels, &seed, kit->counts);
    }
    store(c, means, kit->counts, frame);
    return SB_OK;
}

static sb_status make_frames(void *job, size_t first, size_t count, int worker, void *out, sb_error *err)
{
    const camera *c = job;
    const size_t frame_bytes = c->pixels * sb_type_bytes(c->settings->type);
    for (size_t at = 0; at < count; at++)
        SB_TRY(make_frame(c, &c->kits[worker], first + at, (char *)out + at * frame_bytes, err));
    return SB_OK;
}

/* Every other one lies near the disk's centre, where it does harm. */
static void scatter_bad_pixels(camera *c)
{
    const sb_simulation *s = c->settings;
    const sb_optics *o = &c->waves.optics;
    uint64_t seed = sb_simulation_stream(c->settings, SB_DRAW_BAD_PIXELS, 0);
    for (int at = 0; at < s->flagged_pixels + s->stuck_pixels; at++) {
        for (int axis = 0; axis < 2; axis++) {
            const double unit = sb_random_unit(&seed), side = s->detector[axis];
            const double near_px = o->center_px[axis] + 1.2 * (unit - 0.5) * o->semiangle_mrad / o->detector_step_mrad;
            c->bad[at] =
                c->bad[at] * (uint32_t)side + (uint32_t)fmin(side - 1, fmax(0, at % 2 ? unit * side : near_px));
        }
        c->flagged[c->bad[at]] |= at < s->flagged_pixels;
    }
}

static sb_status equip(camera *c, worker_kit *kit, sb_error *err)
{
    SB_NEW_IN(kit->work, &c->scope, sb_waves_work_count(&c->waves), "a wave", err);
    SB_NEW_IN(kit->pattern, &c->scope, c->pixels, "a pattern", err);
    SB_NEW_IN(kit->moved, &c->scope, c->pixels, "a pattern", err);
    SB_NEW_IN(kit->levels, &c->scope, c->pixels, "a pattern", err);
    SB_NEW_IN(kit->counts, &c->scope, c->pixels, "a pattern", err);
    SB_NEW_IN(kit->shared, &c->scope, c->pixels, "a pattern", err);
    SB_NEW_IN(kit->hits, &c->scope, c->pixels, "a pattern", err);
    sb_host_init(&kit->host, 1, c->scope.host->limit_bytes);
    return sb_cpu_open(&kit->host, SB_CPU_AVX512, &kit->cpu, err);
}

/* The specimen, the tile's patterns, and each thread's waves and its frames on their way to a file. */
static double needed_bytes(const camera *c, size_t tile_patterns)
{
    const double wave = sizeof(float) * (double)sb_waves_work_count(&c->waves), pixels = (double)c->pixels;
    const double frames = (double)c->batch_frames * pixels * (double)sb_type_bytes(c->settings->type);
    return (9.0 * c->waves.slices + 24) * (double)sb_area(c->waves.canvas.size) + 7 * wave +
           (double)tile_patterns * pixels * sizeof *c->tile +
           c->scope.host->threads * (2 * wave + 40 * pixels + 4 * frames);
}

static sb_status open_camera(camera *c, sb_error *err)
{
    const sb_simulation *s = c->settings;
    sb_host *host = c->scope.host;
    SB_TRY(sb_waves_plan(s, &c->waves, err));
    SB_TRY(sb_report(host, "propagating", 0, err));
    c->pixels = sb_area(s->detector);
    const size_t distinct = (size_t)sb_distinct_positions(s, 0) * (size_t)sb_distinct_positions(s, 1);
    const bool steady =
        !s->scan_drift_A[0] && !s->scan_drift_A[1] && !s->flyback_lag_A && !s->jitter_A && !s->row_jitter_A;
    const bool tiled = distinct < sb_area(s->scan) && s->type != SB_FLOAT32 && steady;
    /* Batches of some tens of milliseconds keep Ctrl-C prompt. */
    const size_t frame_cost = tiled ? c->pixels : 4 * sb_waves_work_count(&c->waves) * (size_t)c->waves.slices;
    c->batch_frames = SB_MAX(1, SB_MIN(256, 2000000 / frame_cost));
    SB_TRY(sb_context_require(c->context, needed_bytes(c, tiled ? distinct : 0), err));
    if (tiled)
        SB_NEW_IN(c->tile, &c->scope, distinct * c->pixels, "the patterns of one --tile", err);
    SB_NEW_IN(c->noise, &c->scope, 1, "the noise tables", err);
    SB_NEW_IN(c->bad, &c->scope, (size_t)(s->flagged_pixels + s->stuck_pixels) + 1, "the bad pixels", err);
    SB_NEW_IN(c->flagged, &c->scope, c->pixels, "the bad pixels", err);
    SB_NEW_IN(c->kits, &c->scope, (size_t)host->threads, "the workers", err);
    for (int worker = 0; worker < host->threads; worker++)
        SB_TRY(equip(c, &c->kits[worker], err));
    sb_noise_tables_fill(c->noise);
    scatter_bad_pixels(c);
    SB_TRY(sb_waves_prepare(&c->scope, s, &c->waves, err));
    if (!tiled)
        c->batch_frames = sb_div_up(c->batch_frames, (size_t)c->waves.modes);
    return c->tile ? sb_parallel(host, distinct, fill_tile, c, err) : SB_OK;
}

static sb_status close_camera(camera *c, sb_status status)
{
    for (int worker = 0; c->kits && worker < c->scope.host->threads; worker++) {
        worker_kit *kit = &c->kits[worker];
        if (kit->cpu)
            kit->cpu->memory->close(kit->cpu);
        sb_host_finish(&kit->host);
    }
    return sb_scope_end(&c->scope, status);
}

static sb_status fill_batch(void *job, size_t index, int worker, sb_error *err)
{
    camera *c = job;
    const size_t first = index * c->batch_frames, total = sb_area(c->settings->scan);
    char *out = c->frames + first * c->pixels * sb_type_bytes(c->settings->type);
    SB_TRY(make_frames(c, first, SB_MIN(c->batch_frames, total - first), worker, out, err));
    return worker ? SB_OK : sb_report(c->scope.host, "simulating", (double)first / (double)total, err);
}

sb_status sb_simulate_counts(sb_context *context, const sb_simulation *simulation, void *frames, sb_error *err)
{
    SB_TRY(sb_simulation_check(simulation, err));
    camera c = {.scope = {.host = &context->host}, .context = context, .settings = simulation, .frames = frames};
    sb_status status = open_camera(&c, err);
    if (status == SB_OK)
        status = sb_parallel(&context->host, sb_div_up(sb_area(simulation->scan), c.batch_frames), fill_batch, &c, err);
    return close_camera(&c, status);
}

static sb_status write_scan(camera *c, const char *path, bool overwrite, sb_error *err)
{
    const sb_simulation *s = c->settings;
    SB_TRY(open_camera(c, err));
    const sb_scan_output output = {
        .info = {{s->scan[0], s->scan[1]}, {s->detector[0], s->detector[1]}, s->type, .recorded = c->waves.optics},
        .flagged = c->flagged,
        .make = make_frames,
        .user = c,
        .batch_frames = c->batch_frames,
        .stage = "simulating",
        .overwrite = overwrite,
    };
    return sb_arina_write(c->scope.host, path, &output, err);
}

/* A simulation records every setting, and no fit. */
static bool is_truth(const char *path)
{
    json_t *json = json_load_file(path, 0, NULL);
    const bool truth = json_object_get(json, "format") && json_object_get(json, "center_px") &&
                       json_object_get(json, "depth_nm") && !json_object_get(json, "fit");
    json_decref(json);
    return truth;
}

sb_status sb_simulate_file(sb_context *context, const sb_simulation *simulation, const sb_target *master, sb_error *err)
{
    static const char ENDING[] = "_master.h5";
    const char *master_path = master->path;
    const int stem = (int)strlen(master_path) - (int)strlen(ENDING);
    char truth_path[PATH_MAX + sizeof ENDING];
    if (stem < 0 || stem >= PATH_MAX - 1 || strcmp(master_path + stem, ENDING) != 0)
        return sb_fail(err, SB_BAD_OPTION, "give a name that ends in %s, not %s", ENDING, master_path);
    if (simulation->type == SB_FLOAT32)
        return sb_fail(err, SB_BAD_OPTION, "--dtype: an Arina file holds uint8, uint16 or uint32");
    SB_TRY(sb_simulation_check(simulation, err));
    snprintf(truth_path, sizeof truth_path, "%.*s_truth.json", stem, master_path);
    const sb_target truth = {truth_path, master->overwrite, master->inputs};
    SB_TRY(sb_target_check(master, err));
    SB_TRY(sb_target_check(&truth, err));
    if (sb_input_exists(truth_path) && !(sb_input_exists(master_path) && is_truth(truth_path)))
        return sb_fail_foreign(truth_path, "an earlier simulation of this name", err);

    camera c = {.scope = {.host = &context->host}, .context = context, .settings = simulation};
    SB_TRY(close_camera(&c, write_scan(&c, master_path, master->overwrite, err)));
    sb_bytes text;
    SB_TRY(sb_calibration_format(&c.waves.optics, &text, err));
    const sb_status status = sb_save_bytes(text.data, text.size, &truth, err);
    sb_bytes_free(&text);
    return status;
}

static sb_status draw_phase(sb_scope *scope, const sb_simulation *simulation, int upsample, float *phase, sb_error *err)
{
    sb_waves waves;
    sb_atoms atoms;
    SB_TRY(sb_waves_plan(simulation, &waves, err));
    SB_TRY(sb_atoms_make(scope, simulation, &waves.optics, waves.margin_A, &atoms, err));
    sb_canvas canvas = {.turn = {{1, 0}, {0, 1}}};
    double extent_A[2];
    for (int axis = 0; axis < 2; axis++) {
        canvas.size[axis] = simulation->scan[axis] * upsample;
        canvas.pixel_A[axis] = waves.optics.scan_step_A[axis] / upsample;
        extent_A[axis] = simulation->scan[axis] * waves.optics.scan_step_A[axis];
    }
    memset(phase, 0, sb_area(canvas.size) * sizeof *phase);
    return sb_atoms_draw(scope->host, &atoms, extent_A, (double[]){-simulation->origin_A[0], -simulation->origin_A[1]},
                         &canvas, phase, err);
}

sb_status sb_simulate_phase(sb_context *context, const sb_simulation *simulation, int upsample, float *phase,
                            sb_error *err)
{
    if (upsample < 1 || upsample > SB_MOST_UPSAMPLE)
        return sb_fail(err, SB_BAD_OPTION, "give an upsampling from 1 to %d, not %d", SB_MOST_UPSAMPLE, upsample);
    SB_TRY(sb_simulation_check(simulation, err));
    sb_scope scope = {.host = &context->host};
    return sb_scope_end(&scope, draw_phase(&scope, simulation, upsample, phase, err));
}
