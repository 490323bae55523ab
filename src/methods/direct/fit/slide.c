/* Rows of the wrong length each lie a little further to the side, which shears the image. The fit takes most of that
 * for astigmatism and a rotation, but the sidebands' edges still follow the true frequencies. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"

/* In steps for each row. Drift gives up to MOST_DRIFT. */
static const double SLIDES[] = {0.1, 0.25, 0.5, 1, 2}, MOST_DRIFT = 0.1;
/* The gain over any drift must be clear of the noise, and a visible part of the signal. */
static const double LEAST_GAIN_NOISES = 20, LEAST_GAIN_SHARE = 0.005;
/* The search on one side ends once it has lost as much as that, and at least this part of the signal. */
static const double MOST_LOST_SHARE = 0.02;
static const double TOLERANCE = 0.02;

/* The first-order optics that shift each pixel's image as the model does, once the scan is sheared. */
static sb_model sheared_model(const sb_model *model, double shear)
{
    const double *x = model->x;
    const double shifts[2][2] = {{x[0] + x[1], x[2]}, {x[2] + shear * (x[0] + x[1]), x[0] - x[1] + shear * x[2]}};
    const double turn_rad = atan((shifts[1][0] - shifts[0][1]) / (shifts[0][0] + shifts[1][1] + 1e-9));
    const double cosine = cos(turn_rad), sine = sin(turn_rad);
    const double down = shifts[0][0] * cosine - shifts[0][1] * sine;
    const double across = shifts[1][0] * sine + shifts[1][1] * cosine;
    sb_model sheared = *model;
    sheared.x[0] = (down + across) / 2;
    sheared.x[1] = (down - across) / 2;
    sheared.x[2] = shifts[0][0] * sine + shifts[0][1] * cosine;
    sheared.x[SB_ROTATION] += turn_rad;
    return sheared;
}

/* What the best first-order optics explain with this slide. The binned samples keep its frequencies. */
static sb_status explain(const sb_attempt *a, double slide, double *explained, sb_error *err)
{
    const int *scan = a->geometry->scan;
    const double *step_A = a->request->microscope.scan_step_A;
    sb_device *device = a->sampling.bright->device;
    sb_frequency moved[SB_COARSE_FREQUENCIES];
    for (size_t i = 0; i < a->coarse.count; i++) {
        moved[i] = a->sampling.fine[i];
        moved[i].row -= (int32_t)lround(slide * moved[i].column * scan[0] / scan[1]);
    }
    sb_samples listed = a->binned.samples;
    SB_TRY(sb_put_frequencies(device, moved, 1, &listed, err));
    sb_sampling sampling = a->sampling;
    sb_objective objective = a->coarse;
    sb_model model = sheared_model(&a->best, slide * step_A[1] / step_A[0]);
    sampling.fine = moved;
    objective.sampling = &sampling;
    SB_TRY(sb_climb(&objective, sb_free_up_to(1), TOLERANCE, &model, err));
    *explained = model.explained;
    return SB_OK;
}

/* Goes outwards on each side until the slides clearly get worse. */
sb_status sb_find_slide(sb_attempt *attempt, sb_error *err)
{
    sb_attempt *a = attempt;
    if (!a->request->row_frames || a->out->problems & ~(SB_AMBIGUOUS | SB_IMPRECISE | SB_CURL_OBJECTS))
        return SB_OK;
    sb_explained_power split;
    SB_TRY(sb_split_power(&a->coarse, &a->best, &split, err));
    double upright = 0, slide = 0;
    SB_TRY(explain(a, 0, &upright, err));
    double best[2] = {upright, 0}; /* explained with drift, and with more */
    const double needed = fmax(LEAST_GAIN_NOISES * split.noise, LEAST_GAIN_SHARE * split.signal);
    const double most_lost = fmax(needed, MOST_LOST_SHARE * split.signal);
    for (int sign = -1; sign <= 1; sign += 2) {
        double explained = upright;
        for (size_t i = 0; i < SB_COUNT(SLIDES) && explained > upright - most_lost; i++) {
            const bool more = SLIDES[i] > MOST_DRIFT;
            SB_TRY(explain(a, sign * SLIDES[i], &explained, err));
            slide = more && explained > best[1] ? sign * SLIDES[i] : slide;
            best[more] = fmax(best[more], explained);
        }
    }
    if (best[1] - best[0] > needed) {
        const long columns = a->request->row_frames, spare = -(long)slide;
        a->out->frames = (sb_order){.kind = spare ? SB_ORDER_ROW_LENGTH : SB_ORDER_TRIGGERS,
                                    .row_frames = (size_t)(columns + spare),
                                    .slide = slide};
    }
    return SB_OK;
}
