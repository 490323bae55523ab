/* A pure tone at an offset d from a grid frequency leaves, j steps away, d / (d - j) times the amplitude that it has
 * there, in every pixel alike. The ratios to both neighbours give d twice over, and agree only for a tone. */
#include "methods/direct/fit/peaks.h"

#include <complex.h>
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { MOST_PEAKS = 48 };
/* A tone's ratios to its neighbours are real, agree on its offset, and put it within about half a step. */
static const double MOST_IMAGINARY_RATIO = 0.2, MOST_DISAGREEMENT = 0.25, MOST_OFFSET = 0.7;

typedef struct {
    sb_sampling *sampling;
    float *rows[2]; /* the samples of the peak, and of a neighbour, scan after scan */
} job;

static sb_status fetch(const job *j, size_t index, float *row, sb_error *err)
{
    const sb_sampling *s = j->sampling;
    const size_t bytes = 2 * s->samples.stride * sizeof *row;
    for (size_t scan = 0; scan < s->scans; scan++)
        SB_TRY(s->bright->device->memory->download(s->bright->device, &s->samples.values,
                                                   (scan * s->samples.count + index) * bytes,
                                                   row + 2 * scan * s->samples.stride, bytes, err));
    return SB_OK;
}

/* The sum over pixels of a conj(b), or with `sign` -1 of conj(a b), as a mean over the scans. */
static double complex overlap(const sb_sampling *s, const float *a, int sign, const float *b)
{
    const size_t stride = s->samples.stride;
    double re = 0, im = 0;
    for (size_t scan = 0; scan < s->scans; scan++, a += 2 * stride, b += 2 * stride)
        for (size_t i = 0, k = stride; i < stride; i++, k++) {
            re += (double)a[i] * b[i] + (double)sign * a[k] * b[k];
            im += (double)sign * a[k] * b[i] - (double)a[i] * b[k];
        }
    return (re + I * im) / (double)s->scans;
}

/* Where a frequency or, with *sign set to -1, its mirror image was sampled; the count if neither was. */
static size_t find(const sb_sampling *s, int row, int column, int *sign)
{
    for (size_t i = 0; i < s->samples.count; i++)
        for (*sign = 1; *sign >= -1; *sign -= 2)
            if (s->frequencies[i].row == *sign * row && s->frequencies[i].column == *sign * column)
                return i;
    return s->samples.count;
}

/* NaN unless the neighbours on this axis look like a tone's. A missing one was too weak to sample, or outside the band.
 */
static sb_status find_offset(const job *j, size_t peak, int axis, double signal, double *offset, sb_error *err)
{
    const sb_sampling *s = j->sampling;
    double offsets[2] = {NAN, NAN};
    *offset = NAN;
    for (int side = 0, step = -1; side < 2; side++, step += 2) {
        int sign = 1;
        const sb_frequency q = s->frequencies[peak];
        const size_t index = find(s, q.row + (axis ? 0 : step), q.column + (axis ? step : 0), &sign);
        if (index < peak)
            return SB_OK;
        if (index == s->samples.count)
            continue;
        SB_TRY(fetch(j, index, j->rows[1], err));
        const double complex ratio =
            overlap(s, j->rows[1], sign, j->rows[0]) / signal * cexp(-I * SB_PI * step / s->bright->region.size[axis]);
        if (fabs(cimag(ratio)) > MOST_IMAGINARY_RATIO)
            return SB_OK;
        offsets[side] = step * creal(ratio) / (creal(ratio) - 1);
    }
    if (fabs(offsets[0] - offsets[1]) > MOST_DISAGREEMENT)
        return SB_OK;
    const int nearer = isnan(offsets[0]) || offsets[0] + offsets[1] > 0; /* the stronger neighbour says more */
    *offset = isnan(offsets[nearer]) ? 0 : fabs(offsets[nearer]) < MOST_OFFSET ? offsets[nearer] : NAN;
    return SB_OK;
}

static double leak(double offset, int steps)
{
    return steps ? offset * offset / ((offset - steps) * (offset - steps)) : 1;
}

static void claim_frequencies(sb_sampling *s, size_t peak, const double offsets[2])
{
    const double floor_power = s->ranking->floor_power;
    const sb_frequency at = s->frequencies[peak];
    const int row = (int)lround(SB_FINE * (at.row + offsets[0])),
              column = (int)lround(SB_FINE * (at.column + offsets[1]));
    for (size_t i = peak; i < s->samples.count; i++)
        for (int sign = -1; sign <= 1; sign += 2) {
            const double share = leak(offsets[0], sign * s->frequencies[i].row - at.row) *
                                 leak(offsets[1], sign * s->frequencies[i].column - at.column);
            if (share * (s->power[peak] - floor_power) > 0.5 * (s->power[i] - floor_power) && share > 1e-4)
                s->fine[i] = (sb_frequency){sign * row, sign * column};
        }
}

static sb_status place(const job *j, sb_error *err)
{
    sb_sampling *s = j->sampling;
    const double floor_power = s->pixel_share * s->floor_power;
    /* Six deviations of the noise's power. */
    const double least_signal = 6 * floor_power / sqrt(s->pixel_share * s->bright->area_px * (double)s->scans);
    for (size_t peak = 0; peak < SB_MIN(MOST_PEAKS, s->samples.count); peak++) {
        SB_TRY(fetch(j, peak, j->rows[0], err));
        const double signal = creal(overlap(s, j->rows[0], 1, j->rows[0])) - floor_power;
        double offsets[2] = {NAN, NAN};
        for (int axis = 0; axis < 2 && signal > least_signal; axis++)
            SB_TRY(find_offset(j, peak, axis, signal, &offsets[axis], err));
        if (!isnan(offsets[0] + offsets[1]))
            claim_frequencies(s, peak, offsets);
    }
    return SB_OK;
}

sb_status sb_place_peaks(sb_sampling *sampling, sb_error *err)
{
    job j = {.sampling = sampling};
    const size_t floats = 2 * sampling->scans * sampling->samples.stride;
    SB_NEW(j.rows[0], sampling->bright->device->host, 2 * floats, "the fit's peaks", err);
    j.rows[1] = j.rows[0] + floats;
    const sb_status status = place(&j, err);
    sb_free(j.rows[0]);
    return status;
}
