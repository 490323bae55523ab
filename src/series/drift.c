/* Each scan's shift and shear, by Gauss-Newton steps against the mean of the others.
 *
 * Scans that run in one direction show only how their shears differ, so the shear that they share comes from the path:
 * the specimen drifts during a scan as it does from one to the next. Scans that were turned show all of it. */
#include <math.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "series/aligner.h"

enum { TERMS = 4, MOST_SWEEPS = 16, NEAR_STEPS = 5 };
/* In pixels: the step at which the sweeps end, and the longest that the images' slopes are good for. */
static const double SETTLED_PX = 0.02, LONGEST_STEP_PX = 1.5;
/* How far a scan's drift may be from the path's: so many angstroms, and this share of the steps around it. */
static const double DRIFT_SIGMA_A = 0.03, DRIFT_SIGMA_SHARE = 0.25, TURNED_DRIFT_SIGMA_A = 1;

typedef struct {
    double drift_A[2], sigma_A;
} expectation;

static double median_of(const double *values, size_t count)
{
    double up[NEAR_STEPS], down[NEAR_STEPS];
    for (size_t i = 0; i < count; i++) {
        up[i] = values[i];
        down[i] = -values[i];
    }
    return (sb_quantile(up, count, 0.5) - sb_quantile(down, count, 0.5)) / 2;
}

/* The median of the nearest steps, which passes over a jolt. It shrinks to zero where they agree on no direction. */
static expectation expect_drift(const sb_aligner *a, size_t index)
{
    const sb_aligned_scan *scans = a->job->scans;
    size_t first = index, last = index, count = 0;
    for (size_t away = 1, near = 0; away < a->count && near < NEAR_STEPS; away++) {
        if (away <= index && scans[index - away].state == SB_SCAN_USED && near++ < NEAR_STEPS)
            first = index - away;
        if (index + away < a->count && scans[index + away].state == SB_SCAN_USED && near++ < NEAR_STEPS)
            last = index + away;
    }
    double steps[2][NEAR_STEPS] = {{0}}, misses[NEAR_STEPS] = {0}, median[2];
    for (size_t from = first, to = first + 1; to <= last; to++) {
        if (scans[to].state != SB_SCAN_USED)
            continue;
        for (int axis = 0; axis < 2; axis++)
            steps[axis][count] =
                (scans[to].placement.shift_A[axis] - scans[from].placement.shift_A[axis]) / (double)(to - from);
        count++;
        from = to;
    }
    for (int axis = 0; axis < 2; axis++)
        median[axis] = median_of(steps[axis], count);
    for (size_t i = 0; i < count; i++)
        misses[i] = hypot(steps[0][i] - median[0], steps[1][i] - median[1]);
    const double scatter = median_of(misses, count), size = hypot(median[0], median[1]);
    const double share = size > scatter ? a->job->duty * (1 - pow(scatter / size, 2)) : 0;
    return (expectation){.drift_A = {share * median[0], share * median[1]},
                         .sigma_A = (a->job->turned ? TURNED_DRIFT_SIGMA_A : DRIFT_SIGMA_A) +
                                    DRIFT_SIGMA_SHARE * (size + scatter)};
}

static double slope_at(const float *at, ptrdiff_t stride, double pixel_A)
{
    return (8 * (at[stride] - at[-stride]) - (at[2 * stride] - at[-2 * stride])) / (12 * pixel_A);
}

/* A faded scan's residual would otherwise hold the specimen, and pull it at the edges. */
static double contrast_share(const sb_aligner *a)
{
    double own = 0, reference = 0;
    for (size_t i = 0; i < a->pixels; i++) {
        const double weight = a->own.cover[i] * a->reference.cover[i] * a->filtered[i];
        own += weight * a->own.values[i];
        reference += weight * a->reference.values[i];
    }
    return reference > 0 ? own / reference : 1;
}

/* The curvature takes one slope from the scan and one from the reference, so that their noise drops out of it. Returns
 * the variance of a slope of the score, over the curvature. */
static double sum_equations(const sb_aligner *a, const sb_placement *placement, sb_regression *equations)
{
    const sb_image_grid *g = &a->job->grid;
    const ptrdiff_t strides[2] = {g->size[1], 1};
    const double share = contrast_share(a);
    double time[3], bands[SB_BANDS][2] = {{0}}, squares = 0;
    sb_scan_time(g, placement, time);
    for (int row = 2; row < g->size[0] - 2; row++)
        for (int column = 2; column < g->size[1] - 2; column++) {
            const ptrdiff_t i = row * strides[0] + column;
            const double weight = a->own.cover[i] * a->reference.cover[i],
                         when = time[0] * row + time[1] * column + time[2];
            if (!(weight > 0))
                continue;
            const double residual = a->own.values[i] - share * a->reference.values[i];
            double matched[TERMS], own[TERMS];
            for (int axis = 0; axis < 2; axis++) {
                matched[axis] = weight * slope_at(a->filtered + i, strides[axis], g->pixel_A[axis]);
                own[axis] = slope_at(a->own.values + i, strides[axis], g->pixel_A[axis]);
                matched[2 + axis] = when * matched[axis];
                own[2 + axis] = when * own[axis];
                bands[sb_band_at(when)][axis] += matched[axis] * residual;
            }
            for (int k = 0; k < TERMS; k++) {
                equations->right[k] += matched[k] * residual;
                for (int l = 0; l < TERMS; l++)
                    equations->matrix[k][l] += (matched[k] * own[l] + matched[l] * own[k]) / 2;
            }
        }
    for (int band = 0; band < SB_BANDS; band++)
        squares += pow(bands[band][0], 2) + pow(bands[band][1], 2);
    return squares * SB_BANDS / (SB_BANDS - 2) / (equations->matrix[0][0] + equations->matrix[1][1]);
}

/* Raises *longest_px to the length of the step. */
static void step_scan(const sb_aligner *a, size_t index, double *longest_px)
{
    sb_aligned_scan *scan = &a->job->scans[index];
    const sb_image_grid *g = &a->job->grid;
    const expectation expected = expect_drift(a, index);
    sb_regression equations = {.terms = TERMS};
    const double noise = sum_equations(a, &scan->placement, &equations), firmness = noise / pow(expected.sigma_A, 2);
    if (!(noise >= 0 && isfinite(noise)))
        return;
    for (int axis = 0; axis < 2; axis++) {
        equations.matrix[axis][axis] +=
            noise / pow(g->size[axis] * g->pixel_A[axis], 2); /* fringes fix only one axis */
        equations.matrix[2 + axis][2 + axis] += firmness;
        equations.right[2 + axis] += firmness * (expected.drift_A[axis] - scan->placement.drift_A[axis]);
    }
    double step[SB_REGRESSION_TERMS], column[SB_REGRESSION_TERMS], length_px = 0;
    sb_regression_solve(equations, step);
    for (int term = 0; term < TERMS; term++) {
        for (int k = 0; k < TERMS; k++)
            equations.right[k] = k == term;
        sb_regression_solve(equations, column);
        (term < 2 ? scan->sigma_A : scan->drift_sigma_A)[term % 2] =
            column[term] > 0 ? sqrt(noise * column[term]) : NAN;
        length_px = fmax(length_px, fabs(step[term]) / g->pixel_A[term % 2] / (term < 2 ? 1 : 2));
    }
    for (int term = 0; term < TERMS; term++)
        (term < 2 ? scan->placement.shift_A : scan->placement.drift_A)[term % 2] +=
            step[term] * fmin(1, LONGEST_STEP_PX / length_px);
    *longest_px = fmax(*longest_px, length_px);
}

/* Sets what the images leave open: the first scan's place and, unless scans were turned, the shear that all share. */
static void anchor(const sb_aligner *a, double *longest_px)
{
    const sb_alignment *job = a->job;
    const sb_aligned_scan *first = NULL;
    const double used = (double)sb_count_used(a), height_A = job->grid.size[0] * job->grid.pixel_A[0];
    double lack_A[2] = {0, 0};
    for (size_t index = 0; index < a->count; index++) {
        if (job->scans[index].state != SB_SCAN_USED)
            continue;
        first = first ? first : &job->scans[index];
        const expectation expected = expect_drift(a, index);
        for (int axis = 0; axis < 2 && !job->turned; axis++)
            lack_A[axis] += (expected.drift_A[axis] - job->scans[index].placement.drift_A[axis]) / used;
    }
    const sb_placement origin = first ? first->placement : (sb_placement){0};
    for (sb_aligned_scan *scan = job->scans; scan < job->scans + a->count; scan++) {
        const double down = (scan->placement.shift_A[0] - origin.shift_A[0]) / height_A;
        for (int axis = 0; axis < 2; axis++) {
            scan->placement.shift_A[axis] += down * lack_A[axis] - origin.shift_A[axis];
            scan->placement.drift_A[axis] += lack_A[axis];
            *longest_px = fmax(*longest_px, fabs(lack_A[axis]) / job->grid.pixel_A[axis] / 2);
        }
    }
}

static sb_status sweep(sb_aligner *a, double *longest_px, sb_error *err)
{
    SB_TRY(sb_sum_used(a, SIZE_MAX, err));
    for (size_t index = 0; index < a->count; index++) {
        const sb_aligned_scan *scan = &a->job->scans[index];
        if (scan->state != SB_SCAN_USED)
            continue;
        SB_TRY(sb_take_scan(a, index, &a->own, err));
        sb_add_own(a, -scan->weight);
        sb_take_reference(a);
        SB_TRY(sb_matched_filter(&a->correlator, &a->reference, a->filtered, err));
        step_scan(a, index, longest_px);
        SB_TRY(sb_take_scan(a, index, &a->own, err));
        sb_add_own(a, scan->weight);
    }
    return SB_OK;
}

sb_status sb_fit_drift(sb_aligner *a, sb_error *err)
{
    sb_alignment *job = a->job;
    unsigned turns = 0;
    for (size_t index = 0; index < a->count; index++)
        turns |= job->scans[index].state == SB_SCAN_USED ? 1U << job->scans[index].placement.quarter_turns : 0;
    job->turned = __builtin_popcount(turns) > 1;
    double longest_px = INFINITY;
    anchor(a, &longest_px);
    for (int done = 0; done < MOST_SWEEPS && longest_px > SETTLED_PX; done++) {
        longest_px = 0;
        SB_TRY(sweep(a, &longest_px, err));
        anchor(a, &longest_px);
    }
    return SB_OK;
}
