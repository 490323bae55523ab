/* The weighted sum of the aligned scans, which each is compared with. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "series/aligner.h"

/* Less weight than this is what rounding left of a scan that was taken out. The weights are near 1. */
static const float LEAST_WEIGHT = 2e-5F;

sb_status sb_take_scan(sb_aligner *a, size_t index, const sb_layer *into, sb_error *err)
{
    const sb_aligned_scan *scan = &a->job->scans[index];
    SB_TRY(sb_spool_get(a->job->images, index, a->raw, err));
    for (size_t i = 0; i < a->pixels && scan->took_twin; i++)
        a->raw[i] = -a->raw[i];
    return sb_warp(a->host, &a->job->grid, &scan->placement, a->raw, into, err);
}

void sb_add_own(sb_aligner *a, double weight)
{
    for (size_t i = 0; i < a->pixels; i++) {
        const float share = (float)weight * a->own.cover[i];
        a->sum.values[i] += share * a->own.values[i];
        a->sum.cover[i] += share;
    }
}

sb_status sb_sum_used(sb_aligner *a, size_t most, sb_error *err)
{
    memset(a->sum.values, 0, a->pixels * sizeof(float));
    memset(a->sum.cover, 0, a->pixels * sizeof(float));
    for (size_t index = 0; index < a->count && most > 0; index++)
        if (a->job->scans[index].state == SB_SCAN_USED) {
            SB_TRY(sb_take_scan(a, index, &a->own, err));
            sb_add_own(a, a->job->scans[index].weight);
            most--;
        }
    return SB_OK;
}

void sb_take_reference(sb_aligner *a)
{
    const sb_image_grid *g = &a->job->grid;
    for (size_t i = 0; i < a->pixels; i++) {
        const float weight = a->sum.cover[i] > LEAST_WEIGHT ? a->sum.cover[i] : 0;
        const size_t row = i / (size_t)g->size[1], column = i % (size_t)g->size[1];
        const double inside_A = SB_MIN((double)SB_MIN(row, g->size[0] - 1 - row) * g->pixel_A[0],
                                       (double)SB_MIN(column, g->size[1] - 1 - column) * g->pixel_A[1]);
        a->reference.values[i] = weight > 0 ? a->sum.values[i] / weight : 0;
        a->reference.cover[i] = SB_MIN(weight, 1) * (float)SB_MIN(inside_A / g->rim_A, 1);
    }
}

size_t sb_count_used(const sb_aligner *a)
{
    size_t used = 0;
    for (size_t index = 0; index < a->count; index++)
        used += a->job->scans[index].state == SB_SCAN_USED;
    return used;
}

int sb_band_at(double time)
{
    const int band = (int)((time + 0.5) * SB_BANDS);
    return SB_MIN(SB_MAX(band, 0), SB_BANDS - 1);
}
