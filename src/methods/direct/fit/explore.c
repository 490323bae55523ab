/* Finding the right peak of the agreement. Each search is wider and slower than the last, and they stop once a model
 * explains most of the power that is there to explain. */
#include <math.h>

#include "base/numbers.h"
#include "methods/direct/fit/attempt.h"
#include "methods/direct/fit/blind.h"

enum { MOST_PEAKS = 96, THICKENED = 2 };
/* No other peak can be higher than one that explains half of the power. */
static const double CONVINCING_SHARE = 0.5;
/* A side peak of the agreement is rarely this far above the noise while no frequency stands out. */
static const double CONVINCING_SIGMAS = 25;
/* How closely to climb, in the units of sb_basis: enough to rank the peaks. */
static const double ROUGH = 0.04;
/* Models this close lie on one peak. A thin model may focus anywhere in a thick specimen, so depth widens it. */
static const double SAME_TURN_DEG = 5, SAME_PROBE_RAD = 0.4, SAME_PROBE_PER_DEPTH = 0.25;
/* A thin model sees at least this share of what a thick one would. */
static const double LEAST_THIN_SHARE = 0.5;

typedef struct {
    sb_model models[MOST_PEAKS]; /* rated on the exact objective */
    int bins[MOST_PEAKS];
    size_t count, best;
} peak_list;

static bool is_near(const sb_fit_geometry *geometry, const sb_model *a, const sb_model *b)
{
    double difference[SB_LENS_VALUES];
    for (int i = 0; i < SB_LENS_VALUES; i++)
        difference[i] = a->x[i] - b->x[i];
    const double turn_deg = fabs(remainder(a->x[SB_ROTATION] - b->x[SB_ROTATION], 2 * SB_PI)) / SB_RAD_PER_DEG;
    const double depth_rad = SAME_PROBE_PER_DEPTH * fmax(fabs(a->x[SB_DEPTH]), fabs(b->x[SB_DEPTH]));
    return a->flip == b->flip && turn_deg < SAME_TURN_DEG &&
           sb_probe_rms_rad(geometry, difference) < SAME_PROBE_RAD + depth_rad;
}

bool sb_is_same_peak(const sb_fit_geometry *geometry, const sb_model *a, const sb_model *b)
{
    const sb_model twin = sb_model_other_branch(geometry, b);
    return is_near(geometry, a, b) || is_near(geometry, a, &twin);
}

/* Climbs from each start, and adds the distinct summits. The best of each mirror may be thick. */
static sb_status climb_all(const sb_attempt *a, sb_free_mask allowed, const sb_model *starts, size_t count,
                           peak_list *h, sb_error *err)
{
    const sb_free_mask free_mask = allowed & sb_free_up_to(1);
    const bool may_turn = allowed & SB_FREE(SB_ROTATION) && !a->request->keep_branch;
    const size_t branches = may_turn && sb_holds_tell_branch(&a->request->given) ? 2 : 1;
    sb_model *found = h->models + h->count;
    size_t distinct = 0;
    for (size_t i = 0; i < branches * count && h->count + distinct < MOST_PEAKS; i++) {
        sb_model model = i < count ? starts[i] : sb_model_other_branch(a->geometry, &starts[i - count]);
        model = sb_model_project(a->geometry, &model, free_mask, &a->fixed);
        SB_TRY(sb_climb(&a->quick, free_mask, ROUGH, &model, err));
        size_t at = 0;
        while (at < distinct && !(branches == 2 ? is_near : sb_is_same_peak)(a->geometry, &found[at], &model))
            at++;
        if (at < distinct && found[at].explained >= model.explained)
            continue;
        distinct += at == distinct;
        for (; at > 0 && found[at - 1].explained < model.explained; at--)
            found[at] = found[at - 1];
        found[at] = model;
    }
    for (size_t i = 0, seen[2] = {0, 0}; i < distinct && allowed & SB_FREE_SPECIMEN; i++)
        if ((seen[found[i].flip]++ == 0 || i < THICKENED) && found[i].explained > LEAST_THIN_SHARE * found[0].explained)
            SB_TRY(sb_thicken(a, &a->quick, free_mask, &found[i], err));
    SB_TRY(sb_rate(&a->exact, found, distinct, err));
    for (; distinct > 0; distinct--, h->count++) {
        h->bins[h->count] = a->binned.bin;
        if (h->models[h->count].explained > h->models[h->best].explained)
            h->best = h->count;
    }
    return SB_OK;
}

static sb_status is_convincing(const sb_attempt *a, const peak_list *h, bool *convincing, sb_error *err)
{
    sb_objective strongest = a->exact;
    sb_explained_power split;
    strongest.count = a->quick.count;
    SB_TRY(sb_split_power(&strongest, &h->models[h->best], &split, err));
    *convincing = split.share > CONVINCING_SHARE;
    if (*convincing)
        return SB_OK;
    sb_misfit misfit; /* on a faint scan most of those are strong by chance, and only the ones that stand out count */
    double sigmas = 0;
    SB_TRY(sb_attempt_misfit(a, &h->models[h->best], &misfit, err));
    SB_TRY(sb_signal_sigmas(a, &h->models[h->best], &sigmas, err));
    *convincing = sigmas > CONVINCING_SIGMAS && !(misfit.share + misfit.share_sigma > 1 - CONVINCING_SHARE);
    return SB_OK;
}

/* The earlier optics, and for comparison a few mirror images of them. */
static sb_status start_warm(const sb_attempt *a, peak_list *h, sb_error *err)
{
    enum { MIRRORED = 3 };
    const sb_optics *given = &a->request->given;
    sb_model starts[1 + MIRRORED] = {sb_model_from(a->request->start)};
    for (int value = SB_DEPTH; value < SB_VALUES; value++)
        starts[0].x[value] = 0;
    starts[0].flip = given->flip >= 0 ? given->flip : starts[0].flip;
    if (!isnan(given->rotation_deg))
        starts[0].x[SB_ROTATION] = a->fixed.x[SB_ROTATION];
    for (int i = 1; i <= MIRRORED; i++) {
        starts[i] = starts[0];
        starts[i].flip = !starts[0].flip;
        starts[i].x[SB_ROTATION] += isnan(given->rotation_deg) ? i * SB_PI / MIRRORED : 0;
    }
    return climb_all(a, a->allowed, starts, given->flip >= 0 ? 1 : 1 + MIRRORED, h, err);
}

/* Near focus the search's maps are too coarse for a faint scan, but the centre of mass sees well. */
static sb_status start_in_focus(const sb_attempt *a, peak_list *h, sb_error *err)
{
    const sb_optics *given = &a->request->given;
    const sb_curl *curl = a->request->witnesses ? &a->request->witnesses->curl : &(sb_curl){0};
    sb_model starts[2];
    size_t count = 0;
    for (int flip = 0; flip < 2; flip++) {
        if (given->flip == !flip || (isnan(given->rotation_deg) && curl->power == 0))
            continue;
        starts[count] = (sb_model){.flip = flip};
        starts[count++].x[SB_ROTATION] =
            isnan(given->rotation_deg) ? curl->rotation_rad[flip] : a->fixed.x[SB_ROTATION];
    }
    return climb_all(a, a->allowed, starts, count, h, err);
}

static sb_status search(const sb_attempt *a, sb_blind_plan plan, bool as_given, peak_list *h, sb_error *err)
{
    sb_model starts[SB_BLIND_STARTS];
    size_t count = 0;
    plan.rotation_deg = as_given ? a->request->given.rotation_deg : NAN;
    plan.flip = as_given ? a->request->given.flip : -1;
    SB_TRY(sb_blind_search(&a->sampling, &a->binned, &plan, starts, &count, err));
    return climb_all(a, as_given ? a->allowed : a->allowed | SB_FREE(SB_ROTATION), starts, count, h, err);
}

static const sb_blind_plan FIRST = {.frequencies = 96, .reach = 1, .astigmatism_count = 32};

static sb_status search_until_convinced(sb_attempt *a, peak_list *h, sb_error *err)
{
    const sb_blind_plan astigmatic = {.frequencies = 64, .reach = 1, .astigmatism_count = 320};
    const sb_blind_plan faint_or_far = {.frequencies = SB_MOST_SEARCHED, .reach = 1.75, .astigmatism_count = 16};
    const sb_blind_plan *plans[] = {&FIRST, &faint_or_far, &astigmatic};
    bool convincing = false;
    SB_TRY(start_in_focus(a, h, err));
    for (size_t i = 0; i < SB_COUNT(plans) && !convincing; i++) {
        if (!(a->searches & 1U << i))
            continue;
        SB_TRY(search(a, *plans[i], true, h, err));
        SB_TRY(is_convincing(a, h, &convincing, err));
    }
    double sigmas = INFINITY;
    if (!convincing && a->sampling.ranking->bin > 1) /* this ranking may have hidden all that finer cells could show */
        SB_TRY(sb_signal_sigmas(a, &h->models[h->best], &sigmas, err));
    if (!(a->searches & SB_SEARCH_UNBINNED) || sigmas < SB_HOPELESS_SIGMAS)
        return SB_OK;
    /* Larger shifts need finer cells. Beyond this radius the probe would be too wide for the fit's band anyway. */
    const double finest_radius_px = 73;
    for (int bin = a->binned.bin / 2; bin > 0 && a->sampling.bright->radius_px <= finest_radius_px * bin && !convincing;
         bin /= 2) {
        SB_TRY(sb_attempt_bin(a, bin, err));
        SB_TRY(search(a, FIRST, true, h, err));
        SB_TRY(is_convincing(a, h, &convincing, err));
    }
    return SB_OK;
}

static sb_status weigh_rivals(sb_attempt *a, const peak_list *h, sb_error *err)
{
    a->leads[0] = a->leads[1] = a->best.explained;
    for (size_t i = 0; i < h->count; i++)
        if (!sb_is_same_peak(a->geometry, &a->best, &h->models[i])) {
            double *lead = &a->leads[h->models[i].flip != a->best.flip];
            *lead = fmin(*lead, a->best.explained - h->models[i].explained);
        }
    return sb_split_power(&a->exact, &a->best, &a->explained, err);
}

sb_status sb_explore_unbound(const sb_attempt *attempt, sb_model *best, sb_error *err)
{
    peak_list h = {0};
    SB_TRY(search(attempt, FIRST, false, &h, err));
    *best = h.models[h.best];
    return SB_OK;
}

sb_status sb_list_peaks(const sb_attempt *attempt, sb_model *peaks, size_t most, size_t *count, sb_error *err)
{
    peak_list h = {0};
    SB_TRY(search(attempt, FIRST, true, &h, err));
    for (*count = 0; *count < SB_MIN(most, h.count); ++*count)
        peaks[*count] = h.models[*count];
    return SB_OK;
}

/* A climb that had far to go may have ended on a lesser peak that still convinces, so a search must confirm it. */
static sb_status explore_from_start(sb_attempt *a, peak_list *h, sb_error *err)
{
    bool convincing = false;
    SB_TRY(start_warm(a, h, err));
    SB_TRY(is_convincing(a, h, &convincing, err));
    const sb_model start = sb_model_from(a->request->start), summit = h->models[h->best];
    a->out->warm = a->request->keep_branch || (convincing && is_near(a->geometry, &start, &summit));
    if (a->out->warm)
        return SB_OK;
    SB_TRY(search_until_convinced(a, h, err));
    a->out->warm = convincing && sb_is_same_peak(a->geometry, &summit, &h->models[h->best]);
    return SB_OK;
}

bool sb_fit_is_faint(const sb_fit *fit)
{
    return fit->signal_sigmas < CONVINCING_SIGMAS && !sb_explains_poorly(&fit->misfit);
}

/* Finer cells always climb a little higher on a faint scan. That is not worth their time if they found nothing new. */
static int choose_bin(const sb_attempt *a, const peak_list *h)
{
    int bin = h->bins[h->best];
    for (size_t i = 0; i < h->count && sb_fit_is_faint(a->out); i++)
        if (sb_is_same_peak(a->geometry, &a->best, &h->models[i]))
            bin = SB_MAX(bin, h->bins[i]);
    return bin;
}

sb_status sb_explore(sb_attempt *attempt, sb_error *err)
{
    peak_list h = {0};
    SB_TRY(attempt->request->start ? explore_from_start(attempt, &h, err) : search_until_convinced(attempt, &h, err));
    attempt->best = h.models[h.best];
    SB_TRY(sb_attempt_misfit(attempt, &attempt->best, &attempt->out->misfit, err));
    SB_TRY(sb_signal_sigmas(attempt, &attempt->best, &attempt->out->signal_sigmas, err));
    const int bin = choose_bin(attempt, &h);
    if (bin != attempt->binned.bin)
        SB_TRY(sb_attempt_bin(attempt, bin, err));
    return weigh_rivals(attempt, &h, err);
}
