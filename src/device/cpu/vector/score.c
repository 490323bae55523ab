/* The fit's objective and its slopes, one frequency at a time, with a pixel in each lane. */
#include "device/cpu/vector/score.h"

#include "base/numbers.h"
#include "device/cpu/cpu.h"
#include "math/transfer.h"

#include "math/score.h"

enum { TERMS_PER_TASK = 8192 };

typedef struct {
    sb_ray u;
    sb_sideband lower, mirror;
} term;

typedef struct {
    const sb_samples *samples;
    size_t first, count, per_task, tasks_per_probe, vectors;
    const sb_probe *probes;
    bool slopes;
    sb_score *scores;
    term *scratch;
} job;

/* One frequency's samples. */
typedef struct {
    const sb_probe *probe;
    sb_f q_row, q_column;
    const sb_f *re, *im;
    term *terms;
    size_t vectors;
} row;

SB_FN void find_slopes(const row *r, int degree, bool thick, sb_c object, sb_score *score)
{
    const sb_probe probe = *r->probe;
    sb_slopes slopes = {0};
    for (size_t i = 0; i < r->vectors; i++) {
        const term *t = &r->terms[i];
        const sb_c pull = sb_pull(sb_complex(r->re[i], r->im[i]), sb_gamma(t->lower, t->mirror), object);
        const sb_f at_pixel =
            sb_add_slopes(&slopes, &probe, degree, thick, t->u, r->q_row, r->q_column, 1, t->lower, pull) +
            sb_add_slopes(&slopes, &probe, degree, thick, t->u, r->q_row, r->q_column, -1, t->mirror,
                          sb_complex(-pull.re, pull.im));
        sb_add_monomials(&slopes, degree, at_pixel, t->u.row, t->u.column);
    }
    SB_UNROLL
    for (int i = 0; i <= SB_MONOMIAL(0, degree); i++)
        score->by_lens[i] = sb_lane_sum(slopes.lens[i]);
    score->by_depth = sb_lane_sum(slopes.depth);
    for (int axis = 0; axis < 2; axis++) {
        score->by_tilt[axis] = sb_lane_sum(slopes.tilt[axis]);
        score->by_frequency[axis] = sb_lane_sum(slopes.frequency[axis]);
    }
}

SB_FN void score_row(const row *r, int degree, bool thick, bool slopes, sb_score *score)
{
    const sb_probe probe = *r->probe;
    const sb_f q_row = r->q_row, q_column = r->q_column;
    sb_c n = {0};
    sb_f d = {0}, power = {0};
    for (size_t i = 0; i < r->vectors; i++) {
        term *t = &r->terms[i];
        const sb_c g = sb_complex(r->re[i], r->im[i]);
        const sb_sideband lower = sb_lower(&probe, degree, thick, t->u, q_row, q_column);
        const sb_sideband mirror = sb_lower(&probe, degree, thick, t->u, -q_row, -q_column);
        const sb_c gamma = sb_gamma(lower, mirror);
        n = sb_add_mul_conj(n, g, gamma);
        d += sb_norm(gamma);
        power += sb_norm(g);
        if (slopes) {
            t->lower = lower;
            t->mirror = mirror;
        }
    }
    const float n_re = sb_lane_sum(n.re), n_im = sb_lane_sum(n.im), d_sum = sb_lane_sum(d);
    *score = (sb_score){.power = sb_lane_sum(power)};
    if (d_sum <= 0)
        return;
    score->explained = n_re / d_sum * n_re + n_im / d_sum * n_im;
    if (slopes)
        find_slopes(r, degree, thick, sb_complex(sb_splat(n_re / d_sum), sb_splat(n_im / d_sum)), score);
}

typedef void row_fn(const row *, bool slopes, sb_score *);
#define VARIANT(degree, thick)                                                       \
    static void score_##degree##_##thick(const row *r, bool slopes, sb_score *score) \
    {                                                                                \
        score_row(r, degree, thick, slopes, score);                                  \
    }
VARIANT(2, 0)
VARIANT(2, 1)
VARIANT(4, 0)
VARIANT(4, 1)
VARIANT(6, 0)
VARIANT(6, 1)
static row_fn *const SCORE_ROW[3][2] = {{score_2_0, score_2_1}, {score_4_0, score_4_1}, {score_6_0, score_6_1}};

static sb_status score_task(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const size_t which = index / j->tasks_per_probe, first = index % j->tasks_per_probe * j->per_task;
    const sb_probe *probe = &j->probes[which];
    const sb_f *offsets = j->samples->offsets.handle;
    row r = {.probe = probe, .terms = j->scratch + (size_t)worker * j->vectors, .vectors = j->vectors};
    for (size_t i = 0; i < j->vectors; i++)
        r.terms[i].u = sb_ray_at(probe, SB_MAX_DEGREE, offsets[i], offsets[j->vectors + i]);
    for (size_t i = first; i < SB_MIN(first + j->per_task, j->count); i++) {
        const sb_frequency q = ((const sb_frequency *)j->samples->frequencies.handle)[j->first + i];
        r.q_row = sb_splat((float)q.row * probe->frequency_step[0]);
        r.q_column = sb_splat((float)q.column * probe->frequency_step[1]);
        r.re = (const sb_f *)j->samples->values.handle + 2 * (j->first + i) * j->vectors;
        r.im = r.re + j->vectors;
        SCORE_ROW[(probe->degree - 1) / 2][probe->depth != 0](&r, j->slopes, &j->scores[which * j->count + i]);
    }
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_score_samples)(sb_device *device, const sb_samples *samples, size_t first, size_t count,
                                        const sb_probe *probes, size_t probe_count, bool slopes, sb_score *scores,
                                        sb_error *err)
{
    job j = {samples, first, count, .vectors = samples->stride / SB_LANES, .probes = probes, .slopes = slopes};
    j.scores = scores;
    j.per_task = SB_MAX(TERMS_PER_TASK / samples->stride, 8);
    j.tasks_per_probe = sb_div_up(count, j.per_task);
    if (!(j.scratch = sb_cpu_scratch(device, (size_t)device->host->threads * j.vectors * sizeof(term), err)))
        return SB_NO_MEMORY;
    return sb_parallel(device->host, probe_count * j.tasks_per_probe, score_task, &j, err);
}
