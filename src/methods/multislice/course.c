#include "methods/multislice/course.h"

#include <math.h>

#include "base/numbers.h"
#include "methods/multislice/images.h"

/* The steps are cut whenever a pass gains little, and the course ends when the last cut has gained little too. */
enum { SLOWINGS = 3, MOST_CHOSEN_PASSES = 60 };
static const double SLOWING = 0.35;
/* Little is less than this share of what is still unexplained, or than the second share of the whole signal. */
static const double LEAST_GAIN = 0.06, LEAST_GAIN_OF_SIGNAL = 0.005;
/* The search has brought the optics near, and every pattern now has a say in them. */
static const double GLOBAL_SHARE = 0.3;
enum { GAP_PERIOD = 4, SETTLING_PASSES = 2 };

static sb_pace pace_now(const sb_course *course, const sb_solver *s)
{
    const int given = s->patterns->job->options->multislice.passes;
    const double late = given ? 2.0 * s->state.batches / ((double)given * SB_PASS_BATCHES) - 1 : 0;
    sb_pace pace =
        sb_pace_of(s, &course->range, course->step, pow(SLOWING, given ? SLOWINGS * fmax(0, late) : course->slowings));
    pace.global_step_rad *= GLOBAL_SHARE;
    pace.settled = course->passes >= SETTLING_PASSES;
    pace.gap_period = GAP_PERIOD;
    return pace;
}

/* Each size of step usually lasts two passes, and the first a few more. */
static double share_done(const sb_course *course, const sb_solver *s)
{
    const int given = s->patterns->job->options->multislice.passes;
    const int expected = SB_MAX(course->passes, course->slowings ? 0 : 3) + 1 + 2 * (SLOWINGS - course->slowings);
    return (double)s->state.batches / SB_PASS_BATCHES / (given ? given : expected);
}

static void note_pass(sb_course *course, sb_solver *s, double error)
{
    const int given = s->patterns->job->options->multislice.passes;
    const double before =
        sb_unexplained(&course->range, course->passes ? course->held_out[course->passes - 1] : INFINITY);
    const double now = sb_unexplained(&course->range, error);
    course->fitted[course->passes] = (float)(s->state.error / fmax(1, s->state.count));
    course->held_out[course->passes++] = (float)error;
    s->state.error = s->state.count = 0;
    if (!(before - now > fmax(LEAST_GAIN * now, LEAST_GAIN_OF_SIGNAL)) ||
        course->passes + SLOWINGS >= MOST_CHOSEN_PASSES)
        course->slowings++;
    course->ended = !isfinite(error) || (given ? course->passes >= given : course->slowings > SLOWINGS);
}

static sb_status show_slices(const sb_course *course, const sb_solver *s, sb_error *err)
{
    const sb_context *context = s->patterns->job->scan->context;
    if (!context->on_pass)
        return SB_OK;
    const sb_slice_view view = sb_slice_view_of(s, s->patterns->job->options->upsample);
    float *values = NULL;
    SB_NEW(values, s->device->host, sb_area(view.size) * view.slices, "a picture of the slices", err);
    const sb_status status = sb_sample_slices(s, &view, values, err);
    const sb_multislice_pass pass = {.number = course->passes,
                                     .unexplained_share =
                                         sb_unexplained(&course->range, course->held_out[course->passes - 1]),
                                     .slices = {.name = "phase_slices",
                                                .values = values,
                                                .size = {view.size[0], view.size[1]},
                                                .pixel_A = {view.pixel_A[0], view.pixel_A[1]},
                                                .slices = view.slices,
                                                .slice_A = view.slice_A}};
    if (status == SB_OK)
        context->on_pass(context->on_pass_user, &pass);
    sb_free(values);
    return status;
}

sb_status sb_course_run(sb_course *course, sb_solver *s, sb_error *err)
{
    course->range.noise = s->patterns->grid->noise_error;
    SB_TRY(sb_solver_blank_error(s, &course->range.blank, err));
    while (!course->ended) {
        const sb_pace pace = pace_now(course, s);
        SB_TRY(sb_report(s->device->host, "multislice", share_done(course, s), err));
        if (s->state.batches < (course->passes + 1) * SB_PASS_BATCHES) {
            SB_TRY(sb_solver_step(s, &pace, err));
            continue;
        }
        double error = 0;
        SB_TRY(sb_solver_judge(s, &pace, &error, err));
        note_pass(course, s, error);
        SB_TRY(show_slices(course, s, err));
    }
    return SB_OK;
}
