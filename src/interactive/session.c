/* A session: one scan, redrawn as its optics change. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/detector.h"
#include "detector/order.h"
#include "interactive/spectra_cache.h"
#include "methods/direct/drag.h"
#include "methods/direct/image.h"
#include "optics/detector_map.h"
#include "optics/optics.h"
#include "pipeline/budget.h"
#include "pipeline/settings.h"

enum { MOST_PIXEL_SHARE = 1024 };

struct sb_session {
    sb_scan *scan;
    sb_optics optics;
    double strength;         /* 0 for auto */
    double preview_strength; /* that of the last exact image, since a preview has too few counts to choose one */
    sb_cached_format wanted;
    size_t work_bytes; /* left free for exact images, fits and saving */
    sb_detector measured;
    sb_spectra_cache whole, part, *shown;
    char plan[256];

    /* What previews of the shown region share. */
    sb_bright_field thin; /* its pixels, if last.pixel_share is above 1 */
    sb_drag_sums drag;
    sb_view last;

    sb_wdd_filter wdd;
    sb_spot_samples spots; /* of the shown region */
    float *spot_maps;

    float *image;
    size_t image_count;
};

/* Takes what a view may change, with zero for what it leaves unknown. */
static sb_optics shown_optics(const sb_optics *held, const sb_optics *wanted)
{
    sb_optics optics = *wanted;
    optics.voltage_kV = held->voltage_kV;
    optics.semiangle_mrad = held->semiangle_mrad;
    memcpy(optics.scan_step_A, held->scan_step_A, sizeof optics.scan_step_A);
    sb_optics_copy_disk(&optics, held);
    optics.focal_spread_nm = held->focal_spread_nm;
    optics.flip = optics.flip > 0;
    optics.rotation_deg = isnan(optics.rotation_deg) ? 0 : sb_wrap_deg(optics.rotation_deg);
    sb_optics_zero_unknown(&optics);
    return optics;
}

static void forget_previews(sb_session *session)
{
    sb_drag_release(&session->drag);
    sb_bright_field_release(&session->thin);
    session->last = (sb_view){0};
}

static size_t less(size_t bytes, size_t taken)
{
    return bytes - SB_MIN(bytes, taken);
}

/* What may be kept on the device without crowding out the work. */
static size_t room_to_keep(const sb_session *session)
{
    sb_device *device = session->whole.exact.device;
    return less(device->memory->room_bytes(device), session->work_bytes);
}

/* Spectra leave room for the image and a drag at the usual upsampling. */
static size_t room_for_spectra(const sb_session *session, const sb_spectra_cache *cache)
{
    const int upsample = sb_auto_upsample(&session->optics);
    const size_t image_bytes = sb_area(cache->exact.region.size) * (size_t)(upsample * upsample) * sizeof(float);
    return less(room_to_keep(session), image_bytes + sb_drag_bytes(&cache->exact, upsample));
}

static sb_status plan_cache(sb_session *session, sb_spectra_cache *cache, sb_region region, sb_error *err)
{
    SB_TRY(sb_spectra_cache_open(&session->measured, region, &session->optics, cache, err));
    sb_spectra_cache_plan(cache, session->wanted, room_for_spectra(session, cache));
    return SB_OK;
}

static sb_status show(sb_session *session, sb_spectra_cache *cache, sb_error *err)
{
    session->shown = cache;
    sb_spectra_cache_describe(cache, session->plan, sizeof session->plan);
    return sb_spectra_cache_fill(cache, err);
}

static sb_status open_session(sb_session *session, const sb_options *options, sb_error *err)
{
    sb_scan *scan = session->scan;
    sb_options fitting = *options;
    fitting.no_fit = false;
    session->optics = sb_scan_settings(scan, options).optics;
    SB_TRY(sb_check_microscope(scan, &session->optics, err));
    SB_TRY(sb_scan_budget(scan, scan->counts ? options : &fitting, SB_FOR_RECONSTRUCT, 0, err));
    SB_TRY(sb_measure_in_order(scan, options, true, &session->optics, &session->measured, err));
    session->optics = shown_optics(&session->optics, &session->optics);
    session->work_bytes = sb_work_bytes(scan, &fitting);
    sb_spectra_cache *whole = &session->whole;
    SB_TRY(plan_cache(session, whole, session->measured.region, err));
    if (session->wanted != SB_KEEP_AUTO && whole->cached != session->wanted) {
        const size_t lacking = sb_spectra_cache_bytes(whole, session->wanted) - room_for_spectra(session, whole);
        return sb_fail(err, SB_NO_MEMORY,
                       "those --spectra need about %zu MiB more; raise --memory or use --spectra auto",
                       sb_div_up(lacking, (size_t)1 << 20));
    }
    return show(session, whole, err);
}

sb_status sb_session_open(sb_scan *scan, const sb_options *options, sb_session **session, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    SB_NEW(*session, &scan->context->host, 1, "a session", err);
    **session = (sb_session){
        .scan = scan, .strength = chosen.strength, .preview_strength = chosen.strength, .wanted = chosen.spectra};
    const sb_status status = open_session(*session, &chosen, err);
    if (status != SB_OK) {
        sb_session_close(*session);
        *session = NULL;
    }
    return status;
}

const sb_optics *sb_session_optics(const sb_session *session)
{
    return &session->optics;
}

const char *sb_session_plan(const sb_session *session)
{
    return session->plan;
}

/* The full field's spectra stay for the return, unless the part needs their room. */
static sb_status show_part(sb_session *session, sb_region region, sb_error *err)
{
    sb_spectra_cache *part = &session->part;
    SB_TRY(plan_cache(session, part, region, err));
    if (part->cached == SB_KEEP_NONE && sb_spectra_cache_empty(&session->whole))
        sb_spectra_cache_plan(part, session->wanted, room_for_spectra(session, part));
    return show(session, part, err);
}

sb_status sb_session_crop(sb_session *session, const sb_region *region, sb_error *err)
{
    const int *scan = sb_scan_describe(session->scan)->scan;
    for (int axis = 0; region && axis < 2; axis++)
        if (region->first[axis] < 0 || region->size[axis] < 1 || region->size[axis] > scan[axis] - region->first[axis])
            return sb_fail(err, SB_BAD_OPTION, "the region is empty or reaches past the scan; keep it within 0:%d,0:%d",
                           scan[0], scan[1]);
    forget_previews(session);
    sb_spot_samples_release(&session->spots);
    sb_spectra_cache_release(&session->part);
    session->shown = &session->whole;
    if (!region || memcmp(region, &session->whole.exact.region, sizeof *region) == 0)
        return show(session, &session->whole, err);
    return show_part(session, *region, err);
}

static sb_status make_image(sb_session *session, sb_bright_field *bright, const sb_view *view, sb_drawing *drawing,
                            sb_error *err)
{
    const sb_image_request request = {.method = view->method,
                                      .upsample = view->upsample,
                                      .strength = view->preview ? session->preview_strength : session->strength,
                                      .agreement = !view->preview && !view->no_agreement,
                                      .loss = !view->preview && view->loss,
                                      .wdd = &session->wdd};
    if (view->method == SB_METHOD_WDD)
        SB_TRY(sb_wdd_filter_make(session->scan->context->cpu, bright, &session->wdd, err));
    sb_direct_image direct;
    sb_status status = sb_direct_image_make(bright, &view->optics, &request, &direct, err);
    if (status == SB_OK)
        status = sb_direct_image_phase(&direct, session->image, err);
    if (direct.strength > 0)
        session->preview_strength = direct.strength;
    drawing->agreement = direct.agreement;
    drawing->loss = direct.loss;
    sb_direct_image_release(&direct);
    return status;
}

static sb_status draw_exact(sb_session *session, const sb_view *view, sb_drawing *drawing, sb_error *err)
{
    session->last.preview = false;
    return make_image(session, &session->shown->exact, view, drawing, err);
}

/* Two previews in a row that differ by a little of one lens term are taken for a drag. */
static sb_status follow_drag(sb_session *session, sb_bright_field *bright, const sb_view *view, sb_error *err)
{
    const sb_view *last = &session->last;
    if (!bright->kept || !last->preview || last->upsample != view->upsample ||
        sb_drag_serves(&session->drag, view->upsample, &view->optics) ||
        sb_dragged_term(&last->optics, &view->optics) < 0)
        return SB_OK;
    sb_drag_release(&session->drag);
    const size_t bytes = sb_drag_bytes(bright, view->upsample);
    if (bytes > room_to_keep(session) || bytes > bright->device->memory->largest_bytes(bright->device))
        return SB_OK;
    return sb_drag_prepare(&session->drag, bright, view->upsample, &last->optics, &view->optics, err);
}

static sb_status draw_preview(sb_session *session, const sb_view *view, sb_drawing *drawing, sb_error *err)
{
    sb_bright_field *all = sb_spectra_cache_for_previews(session->shown),
                    *bright = view->pixel_share > 1 ? &session->thin : all;
    if (view->pixel_share != session->last.pixel_share) {
        forget_previews(session);
        if (view->pixel_share > 1)
            SB_TRY(sb_bright_field_subset(all, view->pixel_share, &session->thin, err));
        session->last.pixel_share = view->pixel_share;
    }
    if (view->method == SB_METHOD_SSB)
        SB_TRY(follow_drag(session, bright, view, err));
    if (view->method == SB_METHOD_SSB && sb_drag_serves(&session->drag, view->upsample, &view->optics))
        SB_TRY(sb_drag_image(&session->drag, bright, &view->optics, session->image, err));
    else
        SB_TRY(make_image(session, bright, view, drawing, err));
    session->last = *view;
    return SB_OK;
}

static sb_status draw(sb_session *session, const sb_view *view, sb_drawing *drawing, sb_error *err)
{
    const int *scan = session->shown->exact.region.size, u = view->upsample, size[2] = {scan[0] * u, scan[1] * u};
    const double *step_A = session->optics.scan_step_A;
    SB_TRY(show(session, session->shown, err)); /* a crop may have been cancelled */
    if (!session->image || session->image_count != sb_area(size)) {
        sb_free(session->image);
        session->image_count = sb_area(size);
        SB_NEW(session->image, &session->scan->context->host, session->image_count, "the image", err);
    }
    *drawing = (sb_drawing){.phase = {.name = "phase",
                                      .values = session->image,
                                      .size = {size[0], size[1]},
                                      .pixel_A = {step_A[0] / u, step_A[1] / u}},
                            .agreement = NAN,
                            .loss = NAN};
    return (view->preview ? draw_preview : draw_exact)(session, view, drawing, err);
}

/* Gives up what is kept, the least useful first. False if nothing is left. */
static bool make_room(sb_session *session)
{
    sb_spectra_cache *shown = session->shown;
    const bool dragging = session->drag.device;
    forget_previews(session);
    if (dragging || (shown != &session->whole && sb_spectra_cache_empty(&session->whole)))
        return true;
    if (shown->cached == SB_KEEP_NONE)
        return false;
    sb_spectra_cache_empty(shown);
    shown->cached = sb_smaller_format(shown->cached, session->wanted);
    return true;
}

static sb_status check_view(const sb_view *view, sb_error *err)
{
    const sb_optics *o = &view->optics;
    double most =
        fmax(fmax(fabs(o->rotation_deg), fabs(o->depth_nm)), fmax(fabs(o->tilt_mrad[0]), fabs(o->tilt_mrad[1])));
    for (int term = 0; term < SB_LENS_TERMS; term++)
        most = fmax(most, fmax(fabs(o->lens_nm[term]), fabs(o->lens_deg[term])));
    if (most > 1e12)
        return sb_fail(err, SB_BAD_OPTION, "the optics hold a value of %g; give lens terms and depth in nm", most);
    if (view->upsample < 0 || view->upsample > SB_MOST_UPSAMPLE)
        return sb_fail(err, SB_BAD_OPTION, "give an upsampling from 1 to %d, or 0 for auto", SB_MOST_UPSAMPLE);
    if (view->pixel_share < 0 || view->pixel_share > MOST_PIXEL_SHARE)
        return sb_fail(err, SB_BAD_OPTION, "give a pixel share from 1 to %d", MOST_PIXEL_SHARE);
    if (!sb_method_is_direct(view->method))
        return sb_fail(err, SB_BAD_OPTION,
                       "a session draws only the direct methods; choose ssb, phase, complex, parallax, obf or wdd");
    return SB_OK;
}

sb_status sb_session_draw(sb_session *session, const sb_view *view, sb_drawing *drawing, sb_error *err)
{
    SB_TRY(check_view(view, err));
    sb_view complete = *view;
    complete.optics = shown_optics(&session->optics, &view->optics);
    complete.upsample = view->upsample ? view->upsample : sb_auto_upsample(&complete.optics);
    complete.pixel_share = SB_MAX(view->pixel_share, 1);
    sb_status status = draw(session, &complete, drawing, err);
    while (status == SB_NO_MEMORY && make_room(session))
        status = draw(session, &complete, drawing, err);
    return status;
}

/* Lists the frequencies of the grid around one, and returns how many. */
static size_t list_around(const sb_session *session, const double near_per_A[2], double within_per_A,
                          sb_frequency *list)
{
    int middle[2], reach[2];
    size_t count = 0;
    for (int axis = 0; axis < 2; axis++) {
        const double field_A = session->shown->exact.region.size[axis] * session->optics.scan_step_A[axis];
        middle[axis] = (int)lround(near_per_A[axis] * field_A);
        reach[axis] = (int)fmin(round(within_per_A * field_A), SB_SPOT_REACH);
    }
    for (int row = -reach[0]; row <= reach[0]; row++)
        for (int column = -reach[1]; column <= reach[1]; column++)
            list[count++] = (sb_frequency){middle[0] + row, middle[1] + column};
    return count;
}

static sb_status sample_spots(sb_session *session, const sb_frequency *list, size_t count, sb_error *err)
{
    sb_spot_samples *spots = &session->spots;
    sb_bright_field *bright = &session->shown->exact;
    sb_spot_samples_release(spots);
    sb_status status = sb_spot_samples_open(bright, list, count, spots, err);
    const sb_pass pass = {
        .stage = "spectra", .take = sb_spot_samples_take, .user = spots, .picks = {&spots->samples.frequencies, count}};
    if (status == SB_OK)
        status = sb_bright_field_pass(bright, pass, err);
    if (status == SB_OK)
        status = sb_spot_samples_finish(spots, err);
    if (status != SB_OK)
        sb_spot_samples_release(spots);
    return status;
}

sb_status sb_session_spot(sb_session *session, const sb_optics *optics, const double near_per_A[2], double within_per_A,
                          sb_spot *spot, sb_error *err)
{
    const double most_per_A = 4 * sb_aperture_per_A(&session->optics) +
                              SB_MOST_UPSAMPLE / fmin(session->optics.scan_step_A[0], session->optics.scan_step_A[1]);
    SB_TRY(check_view(&(sb_view){.optics = *optics}, err));
    if (!(hypot(near_per_A[0], near_per_A[1]) < most_per_A && within_per_A >= 0))
        return sb_fail(err, SB_BAD_OPTION,
                       "give a spot's frequency in 1/angstrom, below %.3g, and a distance from 0 up", most_per_A);
    const sb_optics complete = shown_optics(&session->optics, optics);
    const sb_spot_samples *spots = &session->spots;
    sb_frequency list[SB_MOST_SPOTS];
    const size_t count = list_around(session, near_per_A, within_per_A, list);
    size_t index = 0;
    while (index < spots->samples.count && memcmp(&spots->frequencies[index], list, sizeof *list) != 0)
        index++;
    if (count > 1 || index == spots->samples.count) {
        SB_TRY(sample_spots(session, list, count, err));
        index = sb_best_spot(spots, &complete);
    }
    SB_TRY(sb_spot_compare(spots, index, &complete, spot, err));
    sb_free(session->spot_maps);
    session->spot_maps = (float *)spot->maps.values;
    return SB_OK;
}

void sb_session_close(sb_session *session)
{
    if (!session)
        return;
    forget_previews(session);
    sb_wdd_filter_release(&session->wdd);
    sb_spot_samples_release(&session->spots);
    sb_free(session->spot_maps);
    sb_spectra_cache_release(&session->part);
    sb_spectra_cache_release(&session->whole);
    sb_detector_release(&session->measured);
    sb_free(session->image);
    sb_free(session);
}
