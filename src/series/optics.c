/* The optics that a series' scans share, how each scan differs from them, and the images that they give. */
#include <math.h>

#include "base/numbers.h"
#include "optics/optics.h"
#include "series/series.h"

/* In radians at the rim: a change of focus that could bias the joint fit, and one that changes the contrast. */
static const double REFIT_RAD = 0.4, REFOCUSED_RAD = 1;

static bool is_in_use(const sb_series *s, size_t index)
{
    return !s->list.scans[index].failure && s->alignment.scans[index].state == SB_SCAN_USED;
}

static sb_status open_joined(void *user, size_t index, sb_bright_field **bright, sb_error *err)
{
    sb_series *s = user;
    *bright = &s->list.open.direct.bright;
    return sb_scan_list_load(&s->list, s->joined[index], err);
}

/* Of more scans than a fit joins, it takes an even spread. The first that is in use sets the axes. */
static sb_status choose_scans(sb_series *s, sb_error *err)
{
    size_t used = 0;
    const char *failure = NULL;
    for (size_t index = s->list.count; index-- > 0;) {
        failure = s->list.scans[index].failure ? s->list.scans[index].failure : failure;
        s->first = is_in_use(s, index) ? index : s->first;
        used += is_in_use(s, index);
    }
    if (used < 2)
        return sb_fail(err, SB_BAD_INPUT, "a series needs two scans, and %zu of %zu can be used%s%s", used,
                       s->list.count, failure ? ". The first failure: " : "; give more files, a folder or a 5-D file",
                       failure ? failure : "");
    const int turns = s->list.scans[s->first].focus.change.quarter_turns;
    if (s->solution.fitted)
        s->optics = sb_changed_optics(&s->optics, (sb_scan_change){.quarter_turns = turns});
    s->set = (sb_scan_set){.open = open_joined, .user = s};
    for (size_t index = 0, seen = 0; index < s->list.count; index++) {
        sb_scan_change *change = &s->list.scans[index].focus.change;
        change->quarter_turns = (change->quarter_turns - turns) & 3;
        if (!is_in_use(s, index) || seen++ * SB_MOST_JOINED < s->set.count * used)
            continue;
        s->joined[s->set.count] = index;
        s->set.changes[s->set.count++] = *change;
    }
    return SB_OK;
}

static sb_status study_first(sb_series *s, sb_error *err)
{
    const sb_job *job = &s->list.open;
    const sb_detector *measured = &job->measured;
    s->list.radius_px = 0;
    SB_TRY(sb_scan_list_load(&s->list, s->first, err));
    s->microscope = job->optics;
    sb_optics_zero_unknown(&s->microscope);
    s->disk = measured->disk;
    sb_bright_field_release(&s->pixels);
    sb_witnesses_release(&s->witnesses);
    SB_TRY(sb_bright_field_of(measured, measured->region, &s->microscope, &s->pixels, err));
    s->pixels.counts = NULL;
    sb_wdd_filter_release(&s->wdd);
    if (s->request.method == SB_METHOD_WDD)
        SB_TRY(sb_wdd_filter_make(s->list.context->cpu, &s->pixels, &s->wdd, err));
    return sb_witnesses_make(job->scan, measured, &s->microscope, &s->witnesses, err);
}

sb_status sb_series_fit(sb_series *s, bool keep_branch, sb_error *err)
{
    const sb_options *options = s->list.options;
    sb_direct_solution *out = &s->solution;
    SB_TRY(choose_scans(s, err));
    SB_TRY(study_first(s, err));
    const bool again = out->fitted && !options->no_fit, was_warm = out->fit.warm;
    const sb_optics start = again ? s->optics : s->microscope;
    const sb_fit_request request = {.microscope = s->microscope,
                                    .given = options->given,
                                    .start = again || sb_starts_warm(options, &start) ? &start : NULL,
                                    .witnesses = &s->witnesses,
                                    .set = &s->set,
                                    .ranking = &s->ranking,
                                    .order = options->order,
                                    .thin = options->no_tilt,
                                    .keep_branch = keep_branch};
    sb_ranking_release(&s->ranking);
    SB_TRY(sb_fit_optics(&s->pixels, &request, &out->fit, err));
    out->fit.warm = again ? was_warm : out->fit.warm;
    sb_direct_accept_fit(out, options, &s->disk, &s->microscope);
    s->optics = options->no_fit ? s->microscope : out->fit.optics;
    return SB_OK;
}

void sb_series_change_branch(sb_series *s)
{
    s->optics = s->solution.fit.optics = sb_optics_other_branch(&s->optics);
    s->solution.fit.misfit.contrast_sigmas = -s->solution.fit.misfit.contrast_sigmas;
    for (sb_series_scan *scan = s->list.scans; scan < s->list.scans + s->list.count; scan++) {
        scan->focus.focus_nm = -scan->focus.focus_nm;
        scan->focus.change.focus_nm = -scan->focus.change.focus_nm;
    }
}

static sb_status open_loaded(void *user, size_t index, sb_bright_field **bright, sb_error *err)
{
    *bright = user;
    return SB_OK;
}

/* The shared focus is then nobody's, and no better a guess than a scan's own. */
static bool focus_varies(const sb_series *s)
{
    size_t changed = 0;
    for (size_t i = 0; i < s->set.count; i++)
        changed += s->set.changes[i].focus_nm != 0;
    return 2 * changed >= s->set.count;
}

static sb_status find_focus(sb_series *s, const sb_optics *fitted, sb_scan_focus *focus, sb_error *err)
{
    const sb_options *options = s->list.options;
    const int *size = s->pixels.region.size;
    const bool square = size[0] == size[1] && fitted->scan_step_A[0] == fitted->scan_step_A[1];
    const sb_scan_set own = {
        .count = 1, .changes = {focus->change}, .open = open_loaded, .user = &s->list.open.direct.bright};
    if (s->solution.fit.problems & SB_NO_SIGNAL) {
        *focus = (sb_scan_focus){.focus_sigma_nm = NAN};
        return SB_OK;
    }
    SB_TRY(sb_find_focus(&s->pixels, &own, &s->ranking, s->solution.fit.band, fitted, square, focus, err));
    if (focus_varies(s) && focus->focus_sigma_nm * sb_rim_rad_per_nm(fitted, 0) < REFIT_RAD)
        focus->change.focus_nm = focus->focus_nm;
    if (options->no_fit || !isnan(options->given.lens_nm[0]))
        focus->change.focus_nm = 0;
    focus->twin_fits &= focus->change.quarter_turns != 0;
    return SB_OK;
}

/* All get the first image's damping, so that they have one transfer. */
static sb_status make_image(sb_series *s, size_t index, sb_error *err)
{
    sb_job *job = &s->list.open;
    const sb_scan_focus *focus = &s->list.scans[index].focus;
    const double refocus_nm = focus->change.focus_nm - s->list.scans[s->first].focus.change.focus_nm;
    sb_optics optics = sb_changed_optics(&s->optics, focus->change);
    optics.detector_step_mrad = job->optics.detector_step_mrad;
    optics.ellipticity = job->optics.ellipticity;
    optics.long_axis_deg = job->optics.long_axis_deg;
    sb_direct_image image;
    sb_status status = sb_direct_image_make(&job->direct.bright, &optics, &s->request, &image, err);
    if (status == SB_OK)
        status = sb_direct_image_phase(&image, s->mean, err);
    s->request.strength = status == SB_OK && image.strength > 0 ? image.strength : s->request.strength;
    sb_direct_image_release(&image);
    SB_TRY(sb_scan_list_blame(&s->list, index, status, err));
    s->alignment.scans[index] =
        (sb_aligned_scan){.weight = sb_bright_field_total(&job->direct.bright),
                          .twin_fits = focus->twin_fits,
                          .refocused = fabs(refocus_nm) * sb_rim_rad_per_nm(&optics, 0) > REFOCUSED_RAD,
                          .placement = {.quarter_turns = focus->change.quarter_turns}};
    return sb_spool_put(&s->images, index, s->mean, err);
}

typedef struct {
    sb_optics fitted;
    int first_turns; /* the fit may have taken the axes of other scans than the first */
    bool may_stop, changed;
} imaging;

static sb_status take_scan(sb_series *s, size_t index, imaging *m, sb_error *err)
{
    const sb_options *options = s->list.options;
    const bool rotation_is_fixed = options->no_fit || !isnan(options->given.rotation_deg);
    sb_scan_focus *focus = &s->list.scans[index].focus;
    const sb_scan_change before = focus->change;
    SB_TRY(sb_scan_list_load(&s->list, index, err));
    SB_TRY(find_focus(s, &m->fitted, focus, err));
    if (index == s->first) {
        m->first_turns = focus->change.quarter_turns;
        s->optics =
            sb_changed_optics(&m->fitted, (sb_scan_change){.quarter_turns = rotation_is_fixed ? 0 : m->first_turns});
        m->changed |= m->first_turns && !rotation_is_fixed;
    }
    focus->change.quarter_turns = (focus->change.quarter_turns - m->first_turns) & 3;
    if (m->first_turns && rotation_is_fixed) /* that focus goes with another rotation than the one that was given */
        focus->change.focus_nm = 0;
    m->changed |= focus->change.quarter_turns != before.quarter_turns ||
                  fabs(focus->change.focus_nm - before.focus_nm) * sb_rim_rad_per_nm(&m->fitted, 0) > REFIT_RAD;
    return m->changed && m->may_stop ? SB_OK : make_image(s, index, err);
}

sb_status sb_series_make_images(sb_series *s, bool may_stop, bool *changed, sb_error *err)
{
    imaging m = {.fitted = s->optics, .may_stop = may_stop};
    s->request.strength = s->list.options->strength;
    for (size_t done = 0; done < s->list.count; done++) {
        const size_t index = (s->first + done) % s->list.count;
        const sb_status status = s->list.scans[index].failure ? SB_OK : take_scan(s, index, &m, err);
        if (s->list.scans[index].failure)
            s->alignment.scans[index] = (sb_aligned_scan){.state = SB_SCAN_UNREADABLE};
        else
            SB_TRY(status);
    }
    *changed = m.changed;
    return SB_OK;
}
