/* A series, stage by stage. */
#include "series/series.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "methods/direct/branch.h"
#include "optics/optics.h"
#include "pipeline/budget.h"
#include "pipeline/reconstruct.h"
#include "pipeline/settings.h"
#include "result/result.h"

/* Each round fits the optics with what the last one learnt of the scans. */
enum { MOST_ROUNDS = 5 };
/* An image's rim, in wavelengths over the semiangle, and at most as a share of its side. With a narrower one, the
 * edges of two scans match each other, and pass for a defect that tells the lattice vector. */
static const double RIM_PROBES = 4, MOST_RIM_SHARE = 0.2;
/* The witnesses and the ranking of frequencies, which last as long as the series. */
static const double HELD_POSITION_BYTES = 32;

static void lap(sb_series *s, double *stage_s)
{
    const double now_s = sb_now_s();
    *stage_s += now_s - s->clock_s;
    s->clock_s = now_s;
}

static sb_status check_method(const sb_options *options, sb_error *err)
{
    if (options->depths.count)
        return sb_fail(err, SB_BAD_OPTION, "a series is summed at one depth; leave out --depths");
    if (sb_method_is_direct(options->method) && options->method != SB_METHOD_COMPLEX)
        return SB_OK;
    return sb_fail(err, SB_BAD_OPTION,
                   "a series sums direct phase images, so it cannot use %s; give --method ssb or phase",
                   sb_method_name(options->method));
}

/* The memory is taken before any scan is loaded, since loading takes what is free. */
static sb_status prepare(sb_series *s, sb_error *err)
{
    const sb_options *options = s->list.options;
    const sb_optics *optics = &s->list.optics;
    const int *scan = options->region.size[0] ? options->region.size : s->list.info.scan;
    const int upsample = options->upsample ? options->upsample : sb_auto_upsample(optics);
    sb_alignment *a = &s->alignment;
    s->request = (sb_image_request){.method = options->method, .upsample = upsample, .wdd = &s->wdd};
    *a = (sb_alignment){.cpu = s->list.context->cpu,
                        .aperture_per_A = sb_aperture_per_A(optics),
                        .duty = scan[0] / (s->list.info.scan[0] * (1 + options->pause)),
                        .keep_all = options->keep_all,
                        .images = &s->images};
    a->grid.rim_A = RIM_PROBES / a->aperture_per_A;
    for (int axis = 0; axis < 2; axis++) {
        a->grid.size[axis] = scan[axis] * upsample;
        a->grid.pixel_A[axis] = optics->scan_step_A[axis] / upsample;
        a->grid.middle_px[axis] = upsample * (scan[axis] - 1) / 2.0;
        a->grid.rim_A = fmin(a->grid.rim_A, MOST_RIM_SHARE * scan[axis] * optics->scan_step_A[axis]);
    }
    const size_t pixels = sb_area(a->grid.size);
    const double held_bytes = 2.0 * (double)pixels * sizeof(float) + HELD_POSITION_BYTES * (double)sb_area(scan);
    SB_TRY(sb_series_budget(s->list.open.scan, options, held_bytes, err));
    SB_TRY(sb_context_require(s->list.context, held_bytes + sb_align_bytes(a->grid.size), err));
    SB_NEW_IN(a->scans, &s->scope, s->list.count, "the series", err);
    SB_NEW_IN(s->mean, &s->scope, pixels, "the series", err);
    SB_NEW_IN(s->half, &s->scope, pixels, "the series", err);
    return sb_spool_open(&s->images, s->list.count, pixels, err);
}

static sb_status align(sb_series *s, sb_error *err)
{
    sb_alignment *a = &s->alignment;
    double weight = 0, used = 0;
    sb_scan_list_close(&s->list);
    for (size_t index = 0; index < s->list.count; index++) {
        weight += a->scans[index].weight;
        used += a->scans[index].state == SB_SCAN_USED;
    }
    for (size_t index = 0; index < s->list.count; index++)
        a->scans[index].weight *= used / weight;
    SB_TRY(sb_align(a, s->mean, s->half, err));
    for (size_t index = 0; index < s->list.count; index++) {
        sb_scan_focus *focus = &s->list.scans[index].focus;
        if (!a->scans[index].took_twin)
            continue;
        focus->change.quarter_turns ^= 2;
        focus->change.focus_nm = -2 * s->optics.lens_nm[0] - focus->change.focus_nm;
        focus->focus_nm = -2 * s->optics.lens_nm[0] - focus->focus_nm;
    }
    return sb_skew_sigmas(a->cpu, s->mean, a->grid.size, a->grid.pixel_A, &s->solution.skew_sigmas, err);
}

static void negate(float *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = -values[i];
}

/* As for one scan, but the mean of all shows it. Held terms keep their signs, so with them the fit must be repeated. */
static sb_status choose_branch(sb_series *s, bool may_refit, bool *refit, sb_error *err)
{
    const sb_options *options = s->list.options;
    *refit = sb_holds_tell_branch(&options->given);
    if (options->no_fit || !sb_wants_other_branch(&s->solution, options, &s->optics) || (*refit && !may_refit)) {
        *refit = false;
        return SB_OK;
    }
    sb_series_change_branch(s);
    s->solution.skew_sigmas = -s->solution.skew_sigmas;
    for (size_t index = 0; index < s->list.count; index++) {
        float *image = sb_alloc(s->scope.host, s->images.pixels, sizeof *image, "the series", err);
        sb_status status = image ? sb_spool_get(&s->images, index, image, err) : SB_NO_MEMORY;
        if (status == SB_OK) {
            negate(image, s->images.pixels);
            status = sb_spool_put(&s->images, index, image, err);
        }
        sb_free(image);
        SB_TRY(status);
    }
    negate(s->mean, s->images.pixels);
    negate(s->half, s->images.pixels);
    return SB_OK;
}

/* Whether a scan that was left out is the first, or may be what troubles the fit. */
static bool was_misled(const sb_series *s)
{
    for (size_t i = 0; i < s->set.count; i++)
        if (s->alignment.scans[s->joined[i]].state != SB_SCAN_USED && (i == 0 || s->solution.fit.problems))
            return true;
    return false;
}

static sb_status solve(sb_series *s, sb_error *err)
{
    bool again = true, keep_branch = false;
    for (int round = 1; again; round++) {
        const bool may_repeat = round < MOST_ROUNDS;
        sb_status status = SB_OK;
        size_t failures = 0;
        do { /* without any scan that turns out to be unreadable */
            failures = s->list.failures;
            status = sb_series_fit(s, keep_branch, err);
        } while (status != SB_OK && s->list.failures > failures);
        SB_TRY(status);
        lap(s, &s->fit_s);
        SB_TRY(sb_series_make_images(s, may_repeat, &again, err));
        lap(s, &s->image_s);
        if (again && may_repeat)
            continue;
        SB_TRY(align(s, err));
        SB_TRY(choose_branch(s, may_repeat && !keep_branch, &again, err));
        keep_branch |= again;
        again = may_repeat && (again || was_misled(s));
        lap(s, &s->align_s);
    }
    return SB_OK;
}

/* Between the even and the odd scans, which share no electron and no jitter. */
static sb_status correlate_halves(sb_series *s, sb_scope *scope, sb_rings *rings, sb_error *err)
{
    const int *scan = s->pixels.region.size;
    float *spectrum = NULL, *native[2];
    SB_NEW_IN(spectrum, scope, 2 * s->images.pixels, "the series", err);
    for (int part = 0; part < 2; part++) {
        SB_NEW_IN(native[part], scope, 2 * sb_area(scan), "the series", err);
        for (size_t i = 0; i < s->images.pixels; i++) {
            spectrum[2 * i] = (part ? s->mean : s->half)[i];
            spectrum[2 * i + 1] = 0;
        }
        SB_TRY(sb_fft2(s->alignment.cpu, spectrum, s->alignment.grid.size, false, err));
        sb_native_part(spectrum, scan, s->request.upsample, native[part]);
    }
    *rings = sb_correlate_rings(native[0], native[1], scan, &s->optics, 0);
    return SB_OK;
}

/* Stands in for the method, in a job on the first scan. That scan's own image gives the scores. */
static sb_status finish(sb_job *job, sb_result *result, void *user, sb_error *err)
{
    sb_series *s = user;
    const sb_image_grid *grid = &s->alignment.grid;
    const sb_scan_focus *focus = &s->list.scans[s->first].focus;
    sb_direct_solution *direct = &job->direct;
    sb_image_request request = s->request;
    float *phase = NULL;
    request.agreement = true;
    request.loss = job->options->loss;
    *direct = s->solution;
    job->optics = direct->fit.optics = sb_changed_optics(&s->optics, focus->change);
    if (job->options->no_fit)
        direct->fit.optics = s->solution.fit.optics;
    if (focus->change.focus_nm != 0)
        direct->fit.total.optics.lens_nm[0] = hypot(direct->fit.total.optics.lens_nm[0], focus->focus_sigma_nm);
    SB_TRY(sb_bright_field_of(&job->measured, s->pixels.region, &job->optics, &direct->bright, err));
    if (direct->fit.spot_count) {
        request.spots = &direct->spots;
        SB_TRY(sb_spot_samples_open(&direct->bright, direct->fit.spots, direct->fit.spot_count, &direct->spots, err));
    }
    SB_TRY(sb_direct_image_make(&direct->bright, &job->optics, &request, &direct->image, err));
    direct->image.rings = s->rings;
    SB_TRY(sb_image_list_add(job->images, "phase", grid->size, grid->pixel_A, &phase, err));
    memcpy(phase, s->mean, s->images.pixels * sizeof *phase);
    sb_series_record(s, job, result);
    *sb_result_aligned_scans(result) = s->images;
    s->images = (sb_spool){0};
    json_object_set_new(job->times_s, "fit", json_real(s->fit_s));
    json_object_set_new(job->times_s, "image", json_real(s->image_s));
    json_object_set_new(job->times_s, "align", json_real(s->align_s));
    return SB_OK;
}

static sb_status run(sb_series *s, const sb_series_input *inputs, size_t count, sb_result **result, sb_error *err)
{
    sb_scan_list *list = &s->list;
    size_t readable = 0;
    SB_TRY(check_method(list->options, err));
    SB_TRY(sb_scan_list_make(list, inputs, count, err));
    while (readable < list->count && list->scans[readable].failure)
        readable++;
    if (readable == list->count)
        return sb_fail(err, SB_BAD_INPUT, "%s",
                       readable ? list->scans[0].failure
                                : "found no scan; name scans' files, or a folder that holds them");
    SB_TRY(sb_scan_list_open(list, readable, err));
    SB_TRY(sb_check_microscope(list->open.scan, &list->open.optics, err));
    SB_TRY(prepare(s, err));
    SB_TRY(solve(s, err));
    sb_scope scope = {.host = s->scope.host};
    SB_TRY(sb_scope_end(&scope, correlate_halves(s, &scope, &s->rings, err)));
    SB_TRY(sb_scan_list_open(list, s->first, err));
    return sb_reconstruct_with(list->open.scan, list->options, finish, s, result, err);
}

sb_status sb_reconstruct_series(sb_context *context, const sb_series_input *inputs, size_t count,
                                const sb_options *options, sb_result **result, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_series s = {
        .list = {.context = context, .options = &chosen}, .scope = {.host = &context->host}, .clock_s = sb_now_s()};
    sb_error own; /* a scan's failure is kept even if the caller wants no message */
    *result = NULL;
    const sb_status status = run(&s, inputs, count, result, err ? err : &own);
    sb_ranking_release(&s.ranking);
    sb_wdd_filter_release(&s.wdd);
    sb_witnesses_release(&s.witnesses);
    sb_bright_field_release(&s.pixels);
    sb_spool_close(&s.images);
    sb_scan_list_release(&s.list);
    return sb_scope_end(&s.scope, status);
}
