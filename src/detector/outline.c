#include "detector/outline.h"

#include <math.h>

#include "base/numbers.h"
#include "base/regression.h"

enum { AZIMUTHS = 192, EDGE_SAMPLES = 16, ROUNDS = 4 };
enum { FREE_STRETCH = 1, FREE_ROW_GAP = 2, FREE_COLUMN_GAP = 4, FREE_GAPS = FREE_ROW_GAP | FREE_COLUMN_GAP };
/* The edge is sought this share of the radius to either side of the ellipse. */
static const double REACH_SHARE = 0.4;
/* Less of an outline than this fits too many shapes. */
static const double LEAST_SEEN_SHARE = 0.6;
/* Points further off than this count for little, as where there is dirt on the aperture. */
static const double OUTLIER_PX = 0.3, OUTLIER_SHARE = 0.005;
/* A crystal's own pattern bends the outline about as much as a narrower gap would, and leaves it this far from round.
 */
static const double LEAST_GAP_PX = 1.25, LEAST_BEND_PX = 0.06;
/* A gap must take this share of the ellipse's squared misfit away, and more than noise could. */
static const double LEAST_GAIN_SHARE = 0.45, LEAST_GAIN_SIGMAS = 5;
/* Whole pixels are taken unless they leave this many times the squared misfit. */
static const double WHOLE_PIXEL_LEEWAY = 1.5;
/* Angles that are wrong by this share of the aperture change the fitted lens by about twice as much. */
static const double MOST_MISFIT_SHARE = 0.02;

typedef struct {
    int count;
    double at_px[AZIMUTHS][2];
    double outlier_px;
    double independent; /* how many of them have noise of their own */
} points;

typedef struct {
    double center_px[2], radius_px; /* with the gaps put back */
    sb_stretch stretch;
    double gap_px[2], gap_after_px[2];
    double misfit_px2;
} shape;

typedef struct {
    const sb_pattern *pattern;
    const double *center_px;
    double direction[2];
} ray;

static double value_on(const ray *r, double distance_px)
{
    return sb_pattern_at(r->pattern, r->center_px[0] + distance_px * r->direction[0],
                         r->center_px[1] + distance_px * r->direction[1]);
}

/* Where a ray falls through half of the disk's height, nearest to the ellipse; NaN if it does not. */
static double find_fall(const ray *r, const sb_disk *disk)
{
    const double half = (disk->inside + disk->outside) / 2, pitch_px = disk->edge_px / 3;
    for (int i = 0; i * pitch_px < 2 * REACH_SHARE * disk->radius_px; i++) {
        const int steps = i % 2 ? -(i + 1) / 2 : i / 2;
        const double distance_px = disk->radius_px + steps * pitch_px;
        const double inner = value_on(r, distance_px), outer = value_on(r, distance_px + pitch_px);
        if (inner >= half && outer < half)
            return distance_px + pitch_px * (inner - half) / (inner - outer);
    }
    return NAN;
}

/* By the area under the step, which does not depend on the levels on either side. */
static double find_edge(const ray *r, const sb_disk *disk)
{
    const double fall_px = find_fall(r, disk), reach_px = 1.2 * disk->edge_px;
    const double inside = value_on(r, fall_px - reach_px), outside = value_on(r, fall_px + reach_px);
    if (!(inside - outside > (disk->inside - disk->outside) / 2))
        return NAN;
    double share = 0;
    for (int i = 0; i < EDGE_SAMPLES; i++)
        share += (value_on(r, fall_px + reach_px * ((2 * i + 1.0) / EDGE_SAMPLES - 1)) - outside) / (inside - outside);
    return fall_px + reach_px * (2 * share / EDGE_SAMPLES - 1);
}

static void trace(const sb_pattern *pattern, const sb_disk *disk, points *p)
{
    const sb_matrix2 oval = sb_stretch_matrix(disk->stretch, 1);
    for (int i = 0; i < AZIMUTHS; i++) {
        ray r = {pattern, disk->center_px, {cos(2 * SB_PI * i / AZIMUTHS), sin(2 * SB_PI * i / AZIMUTHS)}};
        sb_transform(&oval, r.direction);
        const double distance_px = find_edge(&r, disk);
        for (int axis = 0; axis < 2; axis++)
            p->at_px[p->count][axis] = disk->center_px[axis] + distance_px * r.direction[axis];
        p->count += !isnan(distance_px);
    }
    p->outlier_px = OUTLIER_PX + OUTLIER_SHARE * disk->radius_px;
    p->independent = p->count * fmin(1, SB_PI * disk->radius_px / AZIMUTHS);
}

/* How far outside the shape a point lies, and how each of the shape's numbers would lessen that. */
static double miss_px(const shape *s, const sb_matrix2 *rounding, const double at_px[2], double slopes[7])
{
    double beyond[2], u[2];
    for (int axis = 0; axis < 2; axis++) {
        beyond[axis] = sb_open_gap_px(at_px[axis], s->gap_after_px[axis], 1) - at_px[axis];
        u[axis] = at_px[axis] + s->gap_px[axis] * beyond[axis] - s->center_px[axis];
    }
    sb_transform(rounding, u);
    const double distance_px = sqrt(u[0] * u[0] + u[1] * u[1]);
    double outward[2] = {u[0] / distance_px, u[1] / distance_px};
    slopes[0] = 1;
    slopes[3] = distance_px * (outward[0] * outward[0] - outward[1] * outward[1]);
    slopes[4] = distance_px * 2 * outward[0] * outward[1];
    sb_transform(rounding, outward);
    for (int axis = 0; axis < 2; axis++) {
        slopes[1 + axis] = outward[axis];
        slopes[5 + axis] = -outward[axis] * beyond[axis];
    }
    return distance_px - s->radius_px;
}

static shape fit(const points *p, shape s, unsigned free_mask)
{
    for (int round = 0;; round++) {
        const sb_matrix2 rounding = sb_stretch_matrix(s.stretch, -1);
        sb_regression regression = {.terms = 7};
        s.misfit_px2 = 0;
        for (int i = 0; i < p->count; i++) {
            double slopes[7];
            const double miss = miss_px(&s, &rounding, p->at_px[i], slopes), far = miss / p->outlier_px;
            for (int axis = 0; axis < 2; axis++) {
                slopes[3 + axis] *= (free_mask & FREE_STRETCH) != 0;
                slopes[5 + axis] *= (free_mask & FREE_ROW_GAP << axis) != 0;
            }
            if (round < ROUNDS)
                sb_regression_add(&regression, slopes, miss, round ? 1 / (1 + far * far) : 1);
            else
                s.misfit_px2 += p->outlier_px * p->outlier_px * log1p(far * far) / p->count;
        }
        if (round == ROUNDS)
            return s;
        double change[7];
        sb_regression_solve(regression, change);
        s.radius_px += change[0];
        for (int axis = 0; axis < 2; axis++) {
            s.center_px[axis] += change[1 + axis];
            s.stretch.parts[axis] += change[3 + axis];
            s.gap_px[axis] += change[5 + axis];
        }
    }
}

/* Tries a gap after each row, or each column, that crosses the disk. */
static shape place_gap(const points *p, const shape *start, const sb_disk *disk, int axis, unsigned free_mask)
{
    shape best = fit(p, *start, free_mask);
    const int middle = (int)disk->center_px[axis], reach = (int)sb_disk_longest_px(disk);
    for (int after = middle - reach; after <= middle + reach; after++) {
        shape trial = *start;
        trial.gap_after_px[axis] = after;
        trial = fit(p, trial, free_mask);
        if (trial.misfit_px2 < best.misfit_px2 && trial.gap_px[axis] > 0)
            best = trial;
    }
    return best;
}

static shape fit_gaps(const points *p, shape s, const sb_disk *disk, unsigned free_mask)
{
    for (int turn = 0; turn < 3; turn++)
        s = place_gap(p, &s, disk, turn % 2, free_mask);
    for (int axis = 0; axis < 2; axis++)
        if (!(s.gap_px[axis] >= LEAST_GAP_PX && s.gap_px[axis] < disk->radius_px)) {
            s.gap_px[axis] = 0;
            free_mask &= ~((unsigned)FREE_ROW_GAP << axis);
        }
    return fit(p, s, free_mask);
}

/* Most gaps are whole pixels. Two that cross trade off against the radius, so knowing that helps. */
static shape prefer_whole_pixels(const points *p, shape s)
{
    shape whole = s;
    for (int axis = 0; axis < 2; axis++)
        whole.gap_px[axis] = rint(s.gap_px[axis]);
    whole = fit(p, whole, 0);
    return whole.misfit_px2 < WHOLE_PIXEL_LEEWAY * s.misfit_px2 ? whole : s;
}

static bool has_better_gaps(const points *p, const shape *s, const shape *than)
{
    const double gain_px2 = than->misfit_px2 - s->misfit_px2;
    return s->gap_px[0] + s->gap_px[1] > 0 && gain_px2 > LEAST_GAIN_SHARE * than->misfit_px2 &&
           gain_px2 * p->independent > LEAST_GAIN_SIGMAS * LEAST_GAIN_SIGMAS * s->misfit_px2;
}

/* From second differences of the misses, two pixels apart, which a wrong shape hardly enters. */
static double noise_px(const points *p, const shape *s)
{
    const sb_matrix2 rounding = sb_stretch_matrix(s->stretch, -1);
    const int apart = (int)ceil(p->count / p->independent);
    double misses_px[AZIMUTHS], bends_px[AZIMUTHS], slopes[7];
    for (int i = 0; i < p->count; i++)
        misses_px[i] = miss_px(s, &rounding, p->at_px[i], slopes);
    for (int i = 0; i < p->count; i++)
        bends_px[i] =
            fabs(misses_px[i] - 2 * misses_px[(i + apart) % p->count] + misses_px[(i + 2 * apart) % p->count]);
    return sb_quantile(bends_px, (size_t)p->count, 0.5) / (0.674 * sqrt(6));
}

static sb_outline outline_with_gaps(const shape *s, const sb_disk *disk)
{
    sb_outline outline = {.radius_px = s->radius_px + sb_disk_edge_bias_px(disk)};
    for (int axis = 0; axis < 2; axis++) {
        const double gap_px = s->gap_px[axis];
        outline.gap_px[axis] = gap_px;
        outline.gap_after_px[axis] = gap_px > 0 ? s->gap_after_px[axis] : 0;
        outline.center_px[axis] = sb_close_gap_px(s->center_px[axis], s->gap_after_px[axis], gap_px);
    }
    return outline;
}

sb_outline sb_outline_examine(const sb_pattern *pattern, const sb_disk *disk, sb_stretch expected)
{
    points p = {0};
    trace(pattern, disk, &p);
    if (p.count < LEAST_SEEN_SHARE * AZIMUTHS)
        return (sb_outline){0};
    shape start = {.center_px = {disk->center_px[0], disk->center_px[1]},
                   .radius_px = disk->radius_px,
                   .stretch = disk->stretch,
                   .gap_after_px = {floor(disk->center_px[0]), floor(disk->center_px[1])}};
    const shape oval = fit(&p, start, FREE_STRETCH);
    start.stretch = expected;
    const shape plain = fit(&p, start, 0);
    const double oval_noise_px = noise_px(&p, &oval);
    if (sqrt(plain.misfit_px2) < hypot(LEAST_BEND_PX, oval_noise_px))
        return (sb_outline){0};

    const shape cut = prefer_whole_pixels(&p, fit_gaps(&p, plain, disk, FREE_GAPS));
    const bool is_cut = has_better_gaps(&p, &cut, &oval);
    const shape *best = is_cut ? &cut : &oval;
    sb_outline outline = is_cut ? outline_with_gaps(&cut, disk) : (sb_outline){0};
    const double misfit_px = sqrt(best->misfit_px2), noise = is_cut ? noise_px(&p, &cut) : oval_noise_px;
    if (misfit_px < hypot(LEAST_BEND_PX, noise))
        return outline;
    /* In an ellipse of unknown shape, a gap between rows looks much like one between columns. */
    const shape both = fit_gaps(&p, oval, disk, FREE_GAPS | FREE_STRETCH);
    outline.misshapen = has_better_gaps(&p, &both, best) || misfit_px > MOST_MISFIT_SHARE * disk->radius_px + 2 * noise;
    return outline;
}
