/* Rows of the wrong length each lie a little further to the side, which shears the image. The fit takes most of that
 * for astigmatism and a rotation, but the sidebands' edges still follow the true frequencies. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"

/* In steps for each row. Drift gives up to MOST_DRIFT. */
static const double SLIDES[] = {0, 0.1, -0.1, 0.25, -0.25, 0.5, -0.5, 1, -1, 2, -2}, MOST_DRIFT = 0.1;
/* The gain over any drift must be clear of the noise, and a visible part of the signal. */
static const double LEAST_GAIN_NOISES = 20, LEAST_GAIN_SHARE = 0.02;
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

static sb_status move_frequencies(sb_attempt *a, double slide, sb_frequency *moved, sb_error *err)
{
    const int *scan = a->geometry->scan;
    sb_device *device = a->sampling.bright->device;
    for (size_t i = 0; i < a->coarse.count; i++) {
        moved[i] = a->sampling.fine[i];
        moved[i].row -= (int32_t)lround(slide * moved[i].column * scan[0] / scan[1]);
    }
    return device->memory->upload(device, &a->binned.samples.frequencies, 0, moved, a->coarse.count * sizeof *moved,
                                  err);
}

sb_status sb_find_slide(sb_attempt *attempt, sb_error *err)
{
    sb_attempt *a = attempt;
    if (!sb_tests_order(a->request, a->out))
        return SB_OK;
    const double *step_A = a->request->microscope.scan_step_A;
    sb_frequency moved[SB_COARSE_FREQUENCIES];
    sb_sampling sampling = a->sampling;
    sb_objective objective = a->coarse;
    sampling.fine = moved;
    objective.sampling = &sampling;
    double best[2] = {0, 0}, slide = 0;           /* explained with drift, and with more */
    for (size_t i = SB_COUNT(SLIDES); i-- > 0;) { /* the last puts the frequencies back */
        sb_model model = sheared_model(&a->best, SLIDES[i] * step_A[1] / step_A[0]);
        SB_TRY(move_frequencies(a, SLIDES[i], moved, err));
        SB_TRY(sb_climb(&objective, sb_free_up_to(1), TOLERANCE, &model, err));
        const bool more = fabs(SLIDES[i]) > MOST_DRIFT;
        slide = more && model.explained > best[1] ? SLIDES[i] : slide;
        best[more] = fmax(best[more], model.explained);
    }
    sb_explained_power split;
    SB_TRY(sb_split_power(&a->coarse, &a->best, &split, err));
    if (best[1] - best[0] > fmax(LEAST_GAIN_NOISES * split.noise, LEAST_GAIN_SHARE * split.signal)) {
        const long columns = a->request->row_frames, spare = -(long)slide;
        a->out->frames = (sb_order){.kind = spare ? SB_ORDER_ROW_LENGTH : SB_ORDER_TRIGGERS,
                                    .row_frames = (size_t)(columns + spare),
                                    .slide = slide};
    }
    return SB_OK;
}
