/* The search of math/search.h. A few frequencies at a time get their maps, with a direction in each lane, and then
 * every trial looks itself up in them, with an astigmatism in each lane. */
#include "device/cpu/vector/search.h"

#include <math.h>

#include "base/numbers.h"
#include "device/cpu/vector/fft.h"

#include "math/search.h"

enum { GROUPS = SB_SEARCH_DIRECTIONS / SB_LANES, TRIALS_PER_TASK = 128 };

typedef struct {
    const sb_search *search;
    size_t side, map_side;
    const sb_fft *plan;
    size_t first, count; /* the frequencies in hand */
    float *maps;         /* [frequency][direction][column][row], with zero shift in the middle */
    sb_c *scratch;
    size_t worker_count;
    const sb_c *astigmatisms;
    float *scores;
} job;

typedef struct {
    sb_c p;
    sb_f squares, overlap;
    sb_c *halfway[2]; /* [row][shift]: each sideband, transformed along the columns */
    sb_c *lines[2], *work;
} maker;

static void transform_columns(const job *j, const float *cells, maker *m)
{
    const sb_search *s = j->search;
    const float per_cell2 = 1 / (s->radius_px * s->radius_px);
    for (size_t row = 0; row < j->side; row++) {
        for (size_t column = 0; column < j->side; column++, cells += 2) {
            const sb_c x =
                sb_complex(sb_splat((float)row - s->center_px[0]), sb_splat((float)column - s->center_px[1]));
            const sb_f inside = sb_aperture(sb_norm(x) * per_cell2, s->radius_px);
            const sb_f lower = inside * sb_aperture(sb_norm(sb_sub(x, m->p)) * per_cell2, s->radius_px);
            const sb_f upper = inside * sb_aperture(sb_norm(sb_add(x, m->p)) * per_cell2, s->radius_px);
            m->lines[0][column] = sb_complex(lower * cells[0], lower * cells[1]);
            m->lines[1][column] = sb_complex(upper * cells[0], upper * cells[1]);
            m->squares += lower * lower + upper * upper;
            m->overlap += lower * upper;
        }
        for (int band = 0; band < 2; band++) {
            memset(m->lines[band] + j->side, 0, (j->map_side - j->side) * sizeof(sb_c));
            sb_fft_lanes(j->plan, m->lines[band], 1, m->halfway[band] + row * (j->map_side + 1), 1, m->work);
        }
    }
}

static void fill_column(const job *j, const maker *m, size_t column, float *maps)
{
    const size_t n = j->map_side;
    for (int band = 0; band < 2; band++) {
        for (size_t row = 0; row < j->side; row++)
            m->lines[band][row] = m->halfway[band][row * (n + 1) + (column ^ n / 2)];
        memset(m->lines[band] + j->side, 0, (n - j->side) * sizeof(sb_c));
        sb_fft_lanes(j->plan, m->lines[band], 1, m->lines[band], 1, m->work);
    }
    const float middle = (float)n / 2;
    const sb_c lag = sb_scale(m->p, sb_splat(0.5F / (float)n));
    for (size_t first = 0; first < n; first += SB_LANES) {
        sb_f block[SB_LANES];
        for (size_t i = 0, row = first; i < SB_LANES; i++, row++) {
            const sb_f turns = ((float)row - middle) * lag.re + ((float)column - middle) * lag.im;
            const size_t at = row ^ n / 2;
            block[i] = row && column ? sb_search_map(m->lines[0][at], m->lines[1][at], turns, m->squares, m->overlap)
                                     : sb_splat(0);
        }
        sb_transpose(block);
        for (size_t direction = 0; direction < SB_LANES; direction++)
            sb_put(maps + (direction * n + column) * n + first, block[direction]);
    }
}

static sb_status make_maps(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const size_t frequency = j->first + index / GROUPS, n = j->map_side;
    const float *q = j->search->q[frequency];
    const sb_f directions = (float)(index % GROUPS * SB_LANES) + sb_lane_numbers();
    maker m = {.p = sb_scale(sb_phasor(directions * (0.5F / SB_SEARCH_DIRECTIONS)),
                             sb_splat(hypotf(q[0], q[1]) * j->search->radius_px))};
    for (size_t band = 0; band < 2; band++) {
        m.lines[band] = j->scratch + (size_t)worker * j->worker_count + band * (n + 1) * (j->side + 1);
        m.halfway[band] = m.lines[band] + n;
    }
    m.work = m.halfway[1] + (n + 1) * j->side;
    transform_columns(j, j->search->cells + 2 * frequency * j->side * j->side, &m);
    for (size_t column = 0; column < n; column++)
        fill_column(j, &m, column, j->maps + index * SB_LANES * n * n);
    return SB_OK;
}

/* Shifts off the map land on its first row or column, which are zero. */
SB_FN sb_i nearest_cell(sb_f shift, int n)
{
    const sb_f clamped = sb_min(sb_max(shift + ((float)n / 2 + 0.5F), sb_splat(0)), sb_splat((float)n));
    return __builtin_convertvector(clamped, sb_i) & (n - 1);
}

static sb_status look_up(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const sb_search *s = j->search;
    const size_t end = SB_MIN((index + 1) * TRIALS_PER_TASK, s->trial_count), count = s->astigmatism_count;
    const int n = s->map_side;
    for (size_t frequency = 0; frequency < j->count; frequency++) {
        const float *q = s->q[j->first + frequency], q_turns = atan2f(q[1], q[0]) / SB_TAU;
        for (size_t t = index * TRIALS_PER_TASK; t < end; t++) {
            const sb_trial trial = s->trials[t];
            const size_t direction = (size_t)sb_search_direction(q_turns, trial.rotation_turns, trial.flip);
            const float *map = j->maps + (frequency * SB_SEARCH_DIRECTIONS + direction) * j->map_side * j->map_side;
            const sb_c defocus = sb_complex(sb_splat(trial.defocus[0]), sb_splat(trial.defocus[1]));
            const sb_c swapped = sb_complex(sb_splat(q[trial.flip]), sb_splat(q[!trial.flip]));
            float *scores = j->scores + t * count;
            for (size_t first = 0; first < count; first += SB_LANES) {
                const sb_c shift = sb_search_shift(defocus, j->astigmatisms[first / SB_LANES], swapped);
                const sb_i cells = nearest_cell(shift.im, n) * n + nearest_cell(shift.re, n);
                if (first + SB_LANES <= count)
                    sb_put(scores + first, sb_load(scores + first) + sb_gather(map, cells));
                else
                    for (size_t lane = 0; first + lane < count; lane++)
                        scores[first + lane] += map[cells[lane]];
            }
        }
    }
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_search_shifts)(sb_device *device, const sb_search *search, float *scores, sb_error *err)
{
    job j = {search, (size_t)search->side, (size_t)search->map_side, .scores = scores};
    SB_TRY(sb_fft_plan(device, search->map_side, &j.plan, err));
    const size_t threads = (size_t)device->host->threads, vectors = sb_div_up(search->astigmatism_count, SB_LANES);
    const size_t maps_bytes = SB_SEARCH_DIRECTIONS * j.map_side * j.map_side * sizeof(float);
    const size_t at_once = SB_MAX(threads, ((size_t)2 << 20) / maps_bytes);
    j.worker_count = 2 * (j.map_side + 1) * (j.side + 1) + sb_fft_work_count(j.plan);
    j.scratch = sb_cpu_scratch(device, (threads * j.worker_count + vectors) * sizeof(sb_c) + at_once * maps_bytes, err);
    if (!j.scratch)
        return SB_NO_MEMORY;
    sb_c *astigmatisms = memset(j.scratch + threads * j.worker_count, 0, vectors * sizeof(sb_c));
    for (size_t i = 0; i < search->astigmatism_count; i++) {
        astigmatisms[i / SB_LANES].re[i % SB_LANES] = search->astigmatisms[i][0];
        astigmatisms[i / SB_LANES].im[i % SB_LANES] = search->astigmatisms[i][1];
    }
    j.astigmatisms = astigmatisms;
    j.maps = (float *)(astigmatisms + vectors);
    memset(scores, 0, search->trial_count * search->astigmatism_count * sizeof *scores);
    for (; j.first < search->frequency_count; j.first += j.count) {
        j.count = SB_MIN(at_once, search->frequency_count - j.first);
        SB_TRY(sb_parallel(device->host, j.count * GROUPS, make_maps, &j, err));
        SB_TRY(sb_parallel(device->host, sb_div_up(search->trial_count, TRIALS_PER_TASK), look_up, &j, err));
    }
    return SB_OK;
}
