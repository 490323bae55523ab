/* Finds the faulty pixels that no mask flags. A wrong verdict changes counts, so each rule asks for something that
 * neither shot noise nor diffraction can do. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/regression.h"
#include "detector/survey.h"

enum { LEAST_FRAMES = 16, MOST_REACH_PX = 3 };
/* Electrons that must be missing or in excess, over all of a record's frames. Chance does that once in 10^11. */
static const double SURE_ELECTRONS = 25;

/* A quantile of the means around a pixel, without its own. */
static double around(const sb_pattern *mean, size_t pixel, int reach_px, double share)
{
    const int row = (int)(pixel / (size_t)mean->size[1]), column = (int)(pixel % (size_t)mean->size[1]);
    double values[(2 * MOST_REACH_PX + 1) * (2 * MOST_REACH_PX + 1)];
    size_t count = 0;
    for (int r = SB_MAX(0, row - reach_px); r <= SB_MIN(mean->size[0] - 1, row + reach_px); r++)
        for (int c = SB_MAX(0, column - reach_px); c <= SB_MIN(mean->size[1] - 1, column + reach_px); c++) {
            const double value = mean->values[(size_t)r * mean->size[1] + c];
            if ((r != row || c != column) && !isnan(value))
                values[count++] = value;
        }
    return sb_quantile(values, count, share);
}

static bool constant(const sb_pixel_record *record, size_t pixel)
{
    return record->lowest && record->frames >= LEAST_FRAMES && record->lowest[pixel] == record->highest[pixel] &&
           record->lowest[pixel] != 0;
}

void sb_mark_stuck_pixels(const sb_pixel_record *record, uint8_t *bad)
{
    const size_t pixels = sb_area(record->mean.size);
    size_t varying = 0, still = 0;
    double brightest = 0;
    for (size_t at = 0; at < pixels; at++) {
        if (!bad[at] && record->lowest[at] < record->highest[at]) {
            varying++;
            brightest = SB_MAX(brightest, record->highest[at]);
        }
        still += !bad[at] && constant(record, at);
    }
    for (size_t at = 0; at < pixels && varying > still; at++) {
        if (bad[at] || !constant(record, at))
            continue;
        const double usual = fmin(brightest, fabs(around(&record->mean, at, MOST_REACH_PX, 0.75)));
        if (fabsf(record->lowest[at]) > 2 * usual + record->whole_numbers)
            bad[at] = SB_PIXEL_STUCK;
    }
}

typedef struct {
    uint8_t *mask;
    double *values; /* room for one a pixel */
} core_pixels;

static sb_status find_core(sb_scope *scope, const sb_pattern *mean, const sb_survey *survey, const uint8_t *bad,
                           core_pixels *core, sb_error *err)
{
    SB_NEW_IN(core->mask, scope, sb_area(mean->size), "the search for bad pixels", err);
    SB_NEW_IN(core->values, scope, sb_area(mean->size), "the search for bad pixels", err);
    sb_footprint_mark(&survey->core, mean->size, core->mask);
    for (size_t at = 0; at < sb_area(mean->size); at++)
        core->mask[at] &= !bad[at] && !isnan(mean->values[at]);
    return SB_OK;
}

static sb_status measure_grain_in(sb_scope *scope, const sb_pixel_record *record, const uint8_t *bad, sb_survey *survey,
                                  sb_error *err)
{
    core_pixels core;
    SB_TRY(find_core(scope, &record->mean, survey, bad, &core, err));
    size_t count = 0, at_ceiling = 0;
    float ceiling = 0;
    for (size_t at = 0; at < sb_area(record->mean.size); at++) {
        if (!core.mask[at] || record->highest[at] == 0)
            continue;
        core.values[count++] = record->highest[at] - record->lowest[at];
        at_ceiling = record->highest[at] > ceiling ? 1 : at_ceiling + (record->highest[at] == ceiling);
        ceiling = SB_MAX(ceiling, record->highest[at]);
    }
    survey->grain = count ? sb_quantile(core.values, count, 0.5) : 0;
    if (record->whole_numbers && survey->grain > 0 && ceiling >= 15 && at_ceiling > 8 + count / 10)
        survey->clipped_at = ceiling;
    return SB_OK;
}

sb_status sb_measure_grain(sb_host *host, const sb_pixel_record *record, const uint8_t *bad, sb_survey *survey,
                           sb_error *err)
{
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, measure_grain_in(&scope, record, bad, survey, err));
}

/* A row or column that is dark throughout, with enough of it in the disk, is a gap between modules. */
static void mark_dead_line(const sb_pattern *mean, int axis, size_t line, const uint8_t *core, double least_px,
                           uint8_t *bad)
{
    const size_t width = (size_t)mean->size[1], stride = axis ? width : 1, first = axis ? line : line * width;
    const size_t stop = first + stride * (size_t)mean->size[!axis];
    double within_px = 0;
    for (size_t at = first; at < stop; at += stride) {
        if (!bad[at] && mean->values[at] != 0 && !isnan(mean->values[at]))
            return;
        within_px += core[at];
    }
    for (size_t at = first; within_px >= least_px && at < stop; at += stride)
        bad[at] = bad[at] ? bad[at] : SB_PIXEL_DEAD;
}

static sb_status mark_faulty_in(sb_scope *scope, const sb_pixel_record *record, const sb_survey *survey, uint8_t *bad,
                                sb_error *err)
{
    const sb_pattern *mean = &record->mean;
    core_pixels core;
    SB_TRY(find_core(scope, mean, survey, bad, &core, err));
    size_t count = 0;
    for (size_t at = 0; at < sb_area(mean->size); at++)
        if (core.mask[at])
            core.values[count++] = mean->values[at];
    /* Without a disk to compare with, a lone bright pixel may be a Bragg spot. */
    const double bright = sb_quantile(core.values, count, 0.9);
    if (count < 4 || record->frames < LEAST_FRAMES || bright < 0)
        return SB_OK;
    double dim = 0; /* what a working pixel in the disk surely exceeds */
    for (size_t at = 0; at < count; at++)
        dim += 0.8 * fmin(core.values[at], bright) / (double)count;
    const double sure = SURE_ELECTRONS * fmax(survey->grain, record->whole_numbers) / record->frames;
    for (size_t at = 0; at < sb_area(mean->size); at++) {
        const double value = mean->values[at];
        if (bad[at])
            continue;
        /* The fourth brightest of 24 neighbours belongs to any disk or line that the pixel does. */
        if (value > 6 * bright + sure ||
            (value > 0.5 * bright + sure && value > 4 * fabs(around(mean, at, 2, 0.87)) + sure))
            bad[at] = constant(record, at) ? SB_PIXEL_STUCK : SB_PIXEL_HOT;
        else if (core.mask[at] && constant(record, at) && survey->grain > 0.01 * bright + 3 * record->whole_numbers)
            bad[at] = SB_PIXEL_STUCK;
        else if (core.mask[at] && value == 0 && dim > sure)
            bad[at] = SB_PIXEL_DEAD;
    }
    for (int axis = 0; axis < 2 && dim > 0; axis++)
        for (size_t line = 0; line < (size_t)mean->size[axis]; line++)
            mark_dead_line(mean, axis, line, core.mask, fmax(3, sure / dim), bad);
    return SB_OK;
}

sb_status sb_mark_faulty_pixels(sb_host *host, const sb_pixel_record *record, const sb_survey *survey, uint8_t *bad,
                                sb_error *err)
{
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, mark_faulty_in(&scope, record, survey, bad, err));
}
