/* One scan of a series against the optics that all share: its focus, and whether it was turned. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"

/* The focus is searched this many steps to either side, in radians at the aperture's rim. */
enum { REACH = 40, TRIALS = 2 * REACH + 1, SEARCHED_FREQUENCIES = 48 };
static const double STEP_RAD = 1;
/* A turn, or a leap of the focus, must gain so many frequencies' noise, and this share of the signal. */
static const double LEAP_NOISES = 14, LEAP_SHARE = 0.02;
/* A smaller change of focus counts from this many standard deviations on. */
static const double LEAST_SIGMAS = 3;
static const double TOLERANCE = 0.01;

typedef struct {
    sb_objective all, few;
    sb_model near, far[4]; /* the summit next to the shared focus, and the best for each further quarter turn */
} search;

static sb_status search_focus(search *s, const sb_optics *shared, int turns, sb_error *err)
{
    const sb_optics turned = sb_changed_optics(shared, (sb_scan_change){.quarter_turns = turns});
    sb_model trials[TRIALS], *best = &s->far[turns];
    for (int i = 0; i < TRIALS; i++) {
        trials[i] = sb_model_from(&turned);
        trials[i].x[0] += (i - REACH) * STEP_RAD;
    }
    SB_TRY(sb_rate(&s->few, trials, TRIALS, err));
    *best = trials[REACH];
    for (int i = 0; i < TRIALS; i++)
        if (trials[i].explained > best->explained)
            *best = trials[i];
    return sb_climb(&s->all, SB_FREE(0), TOLERANCE, best, err);
}

/* As in uncertainty.c: the noise over the curvature, widened for the frequencies that hold only noise. */
static sb_status focus_sigma_rad(const search *s, const sb_model *summit, double *sigma_rad, sb_error *err)
{
    const double h = 0.2;
    sb_model sides[2] = {*summit, *summit};
    sb_explained_power split;
    sides[0].x[0] -= h;
    sides[1].x[0] += h;
    SB_TRY(sb_rate(&s->all, sides, 2, err));
    SB_TRY(sb_split_power(&s->all, summit, &split, err));
    const double curvature = (2 * summit->explained - sides[0].explained - sides[1].explained) / (h * h);
    *sigma_rad = curvature > 0 && split.leverage > 0
                     ? sqrt(split.noise * split.gross_leverage / split.leverage / curvature)
                     : INFINITY;
    return SB_OK;
}

static sb_status find(search *s, const sb_optics *shared, int known_turns, bool may_turn, sb_scan_focus *found,
                      sb_error *err)
{
    const double shared_rad = sb_model_from(shared).x[0], rad_per_nm = sb_rim_rad_per_nm(shared, 0);
    const int choices = may_turn ? 4 : 1;
    s->near = sb_model_from(shared);
    SB_TRY(sb_climb(&s->all, SB_FREE(0), TOLERANCE, &s->near, err));
    for (int turns = 0; turns < choices; turns++)
        SB_TRY(search_focus(s, shared, turns, err));
    sb_explained_power split;
    SB_TRY(sb_split_power(&s->all, &s->near, &split, err));
    const double leap = LEAP_NOISES * split.noise + LEAP_SHARE * fmax(0, split.signal);
    const sb_model *best = &s->near;
    double best_score = best->explained;
    int best_turns = 0;
    for (int turns = 0; turns < choices; turns++) {
        /* Of two twins, the one whose focus lies nearer is likelier, but half a turn is rarer than a leap of focus. */
        const double away = fabs(s->far[turns].x[0] - shared_rad);
        const double score = s->far[turns].explained - leap * ((turns == 2 ? 2 : 1) + away / (away + STEP_RAD));
        if (score > best_score) {
            best = &s->far[turns];
            best_score = score;
            best_turns = turns;
        }
    }
    double sigma_rad = INFINITY;
    SB_TRY(focus_sigma_rad(s, best, &sigma_rad, err));
    const double change_rad = best->x[0] - shared_rad;
    *found = (sb_scan_focus){
        .change = {.quarter_turns = (known_turns + best_turns) & 3,
                   .focus_nm = fabs(change_rad) > LEAST_SIGMAS * sigma_rad ? change_rad / rad_per_nm : 0},
        .focus_nm = change_rad / rad_per_nm,
        .focus_sigma_nm = sigma_rad / rad_per_nm,
        .twin_fits = may_turn && s->far[best_turns ^ 2].explained > best->explained - leap};
    return SB_OK;
}

sb_status sb_find_focus(sb_bright_field *first, const sb_scan_set *own, const sb_ranking *ranking, const double band[2],
                        const sb_optics *shared, bool may_turn, sb_scan_focus *found, sb_error *err)
{
    sb_scan_set set = *own;
    set.changes[0].focus_nm = 0;
    const sb_sampling_plan plan = {.band = {band[0], band[1]},
                                   .most_terms = SB_COARSE_FREQUENCIES * sb_round_up(first->count, SB_SAMPLE_ALIGNMENT),
                                   .set = &set};
    sb_sampling sampling;
    sb_binned binned = {0};
    sb_fit_geometry geometry;
    sb_score scores[SB_COARSE_FREQUENCIES];
    sb_fit_geometry_init(&geometry, shared, first->region.size);
    sb_status status = sb_sample(first, ranking, &plan, &sampling, err);
    search s = {.all = {.geometry = &geometry,
                        .sampling = &sampling,
                        .samples = &sampling.samples,
                        .bin = 1,
                        .count = sampling.samples.count,
                        .scores = scores,
                        .capacity = SB_COUNT(scores)}};
    s.few = s.all;
    s.few.samples = &binned.samples;
    s.few.bin = ranking->bin;
    s.few.count = SB_MIN(s.all.count, SEARCHED_FREQUENCIES);
    if (status == SB_OK)
        status = sb_bin(&sampling, s.few.bin, s.few.count, &binned, err);
    if (status == SB_OK)
        status = find(&s, shared, set.changes[0].quarter_turns, may_turn, found, err);
    sb_binned_release(&binned);
    sb_sampling_release(&sampling);
    return status;
}
