/* From the right peak to its top. Depth and each higher order are freed only if that helps on frequencies that were
 * not used to fit them. */
#include <math.h>

#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"

/* How closely to climb, in the units of sb_basis: to compare models or within a faint scan's noise, and at the end. */
static const double FAIR = 0.02, FINE = 0.002;
/* Richer optics must gain more than the noise of so many frequencies and one for each new term, and than this share of
 * the signal, which rounding and the edges of the scan could give. */
static const double NEEDED_NOISES = 8, NEEDED_SIGNAL_SHARE = 0.003;
/* Each new term must also take this share of the misfit, since it can always mimic some of it. The depth and tilt are
 * known to matter, and need less. */
static const double NEEDED_MISFIT_SHARE_FOR_DEPTH = 0.01, NEEDED_MISFIT_SHARE_FOR_LENS = 0.05;

/* The disk's radius needs so many pixels for each degree of the lens, or the top terms only follow its ragged rim. */
static const double PIXELS_PER_DEGREE = 1.5;
/* If no order up to this helps a faint scan, the many terms of the next would only follow its noise. */
enum { FAINT_ORDER = 3 };

static sb_model thinned(const sb_attempt *a, const sb_model *model)
{
    sb_model thin = *model;
    thin.x[SB_DEPTH] = a->fixed.x[SB_DEPTH];
    thin.x[SB_TILT] = thin.x[SB_TILT + 1] = 0;
    return thin;
}

/* A thin model may have focused on either face of a thick specimen, and sees little of a tilted one. */
sb_status sb_thicken(const sb_attempt *attempt, const sb_objective *objective, sb_free_mask free_mask, sb_model *model,
                     sb_error *err)
{
    static const double DEPTHS[] = {1.5, 3.5, 7, 14};
    static const double MOVES[][3] = {{0, 0, 0},   {-1, 0, 0},   {1, 0, 0},   {0, 0.3, 0},
                                      {0, 0, 0.3}, {0, -0.3, 0}, {0, 0, -0.3}};
    sb_model starts[SB_COUNT(DEPTHS) * SB_COUNT(MOVES)];
    for (size_t i = 0; i < SB_COUNT(starts); i++) {
        const double depth = DEPTHS[i / SB_COUNT(MOVES)], *move = MOVES[i % SB_COUNT(MOVES)];
        starts[i] = *model;
        starts[i].x[0] += free_mask & SB_FREE(0) ? move[0] * depth : 0;
        starts[i].x[SB_DEPTH] = attempt->allowed & SB_FREE(SB_DEPTH) ? depth : attempt->fixed.x[SB_DEPTH];
        starts[i].x[SB_TILT] = move[1];
        starts[i].x[SB_TILT + 1] = move[2];
    }
    SB_TRY(sb_rate(objective, starts, SB_COUNT(starts), err));
    sb_model thick = starts[0];
    for (size_t i = 1; i < SB_COUNT(starts); i++)
        if (starts[i].explained > thick.explained)
            thick = starts[i];
    SB_TRY(sb_climb(objective, free_mask | (attempt->allowed & SB_FREE_SPECIMEN), FAIR, &thick, err));
    if (thick.explained > model->explained)
        *model = thick;
    return SB_OK;
}

typedef struct {
    sb_model model; /* at the top of the coarse objective */
    sb_free_mask free_mask;
} choice;

/* Fits each half of the frequencies, and adds up the scores on the other. */
static sb_status cross_validate(const sb_attempt *a, const choice *c, double *held_out, sb_error *err)
{
    sb_objective half = a->coarse;
    *held_out = 0;
    for (half.fold = 1; half.fold <= 2; half.fold++) {
        sb_model model = c->model;
        sb_value value;
        SB_TRY(sb_climb(&half, c->free_mask, FAIR, &model, err));
        SB_TRY(sb_evaluate(&half, &model, 1, 0, &value, err));
        *held_out += value.held_out;
    }
    return SB_OK;
}

static sb_status prefer(const sb_attempt *a, const choice *richer, double misfit_share, choice *chosen, sb_error *err)
{
    const double gain = richer->model.explained - chosen->model.explained; /* unseen frequencies will not gain more */
    const int terms = __builtin_popcount(richer->free_mask & ~chosen->free_mask);
    sb_explained_power split;
    SB_TRY(sb_split_power(&a->coarse, &richer->model, &split, err));
    double needed = fmax((NEEDED_NOISES + terms) * split.noise, NEEDED_SIGNAL_SHARE * split.signal);
    if (gain < needed)
        return SB_OK;
    sb_misfit misfit;
    SB_TRY(sb_attempt_misfit(a, &richer->model, &misfit, err));
    needed += terms * misfit_share * sb_misfit_power(&misfit, split.signal);
    if (gain < needed)
        return SB_OK;
    double before = 0, after = 0;
    SB_TRY(cross_validate(a, chosen, &before, err));
    SB_TRY(cross_validate(a, richer, &after, err));
    if (after - before >= needed)
        *chosen = *richer;
    return SB_OK;
}

/* `hint` may already have a depth. */
static sb_status choose_depth(const sb_attempt *a, const sb_model *hint, choice *chosen, sb_error *err)
{
    choice thick = {*hint, chosen->free_mask | (a->allowed & SB_FREE_SPECIMEN)};
    *chosen = (choice){thinned(a, hint), chosen->free_mask & ~SB_FREE_SPECIMEN};
    SB_TRY(sb_climb(&a->coarse, chosen->free_mask, FAIR, &chosen->model, err));
    if (thick.model.x[SB_DEPTH] == 0 || !(a->allowed & SB_FREE_SPECIMEN))
        return SB_OK;
    SB_TRY(sb_climb(&a->coarse, thick.free_mask, FAIR, &thick.model, err));
    return prefer(a, &thick, NEEDED_MISFIT_SHARE_FOR_DEPTH, chosen, err);
}

static sb_status choose_order(const sb_attempt *a, choice *chosen, sb_error *err)
{
    choice richer = *chosen;
    a->out->order = 1;
    const int most = SB_MIN(a->request->order, (int)(a->sampling.bright->radius_px / PIXELS_PER_DEGREE) - 1);
    for (int order = 2; order <= most; order++) {
        if (sb_fit_is_faint(a->out) && a->out->order == 1 && order > FAINT_ORDER)
            break;
        richer.free_mask |= a->allowed & sb_free_up_to(order);
        SB_TRY(sb_climb(&a->coarse, richer.free_mask, FAIR, &richer.model, err));
        const sb_free_mask before = chosen->free_mask;
        SB_TRY(prefer(a, &richer, NEEDED_MISFIT_SHARE_FOR_LENS, chosen, err));
        if (chosen->free_mask != before)
            a->out->order = order;
    }
    return SB_OK;
}

sb_status sb_refine(sb_attempt *attempt, sb_error *err)
{
    choice chosen = {attempt->best, attempt->allowed & sb_free_up_to(1)};
    SB_TRY(choose_depth(attempt, &attempt->best, &chosen, err));
    SB_TRY(choose_order(attempt, &chosen, err));
    if (attempt->out->order > 1 && attempt->allowed & SB_FREE_SPECIMEN) { /* each may have stood in for the other */
        sb_model hint = chosen.model;
        if (hint.x[SB_DEPTH] == 0) {
            SB_TRY(sb_rate(&attempt->quick, &hint, 1, err));
            SB_TRY(sb_thicken(attempt, &attempt->quick, chosen.free_mask, &hint, err));
        }
        SB_TRY(choose_depth(attempt, &hint, &chosen, err));
    }
    attempt->best = chosen.model;
    attempt->free_mask = chosen.free_mask;
    return SB_OK;
}

sb_status sb_polish(sb_attempt *attempt, sb_error *err)
{
    const bool faint = sb_fit_is_faint(attempt->out) && attempt->out->order == 1;
    if (!faint && !attempt->earlier && attempt->all.count > 2 * attempt->exact.count)
        SB_TRY(sb_climb(&attempt->exact, attempt->free_mask, FAIR / 2, &attempt->best, err));
    SB_TRY(sb_climb(&attempt->all, attempt->free_mask, faint ? FAIR : FINE, &attempt->best, err));
    attempt->best.x[SB_DEPTH] = fabs(attempt->best.x[SB_DEPTH]);
    return SB_OK;
}
