/* What a viewer does: detectors, regions, previews and releases, in 6 GiB unless --memory says otherwise. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "optics/optics.h"
#include "stages/stages.h"

typedef struct {
    bool of_region, drag;
    sb_shape shape;
    const int *size;
    uint8_t *mask;
    void *sums, *check;
} masking;

static sb_status sum(sb_bench *bench, const masking *m, void *out, sb_error *err)
{
    return m->of_region ? sb_scan_mean_pattern(bench->scan, m->mask, out, err)
                        : sb_scan_detector_sum(bench->scan, m->mask, out, err);
}

/* After a mask of one corner pixel, the next sum has nothing to start from. */
static sb_status forget(sb_bench *bench, const masking *m, sb_error *err)
{
    sb_shape_mask(&(sb_shape){.kind = SB_SHAPE_POINT}, m->size, m->mask);
    return sum(bench, m, m->check, err);
}

/* Round a square, a pixel a step, so that no two masks are the same. */
static sb_status move_mask(sb_bench *bench, void *state, int step, sb_error *err)
{
    const masking *m = state;
    const int side = SB_DRAG_STEPS / 4 + 1, leg = step / side, along = step % side - side / 2;
    sb_shape shape = m->shape;
    shape.center[leg % 2] += leg < 2 ? along : -along;
    shape.center[1 - leg % 2] += (leg == 1 || leg == 2 ? 1 : -1) * (side >> 1);
    if (!m->drag)
        SB_TRY(forget(bench, m, err));
    if (sb_shape_mask(&shape, m->size, m->mask) == 0)
        m->mask[0] = 1;
    return SB_OK;
}

static sb_status sum_mask(sb_bench *bench, void *state, int step, sb_error *err)
{
    const masking *m = state;
    return sum(bench, m, m->sums, err);
}

/* Integers must be the same, and floats the same but for rounding. */
static bool sums_agree(sb_type type, const double *sums, const double *check, size_t count)
{
    if (!sb_type_is_float(type))
        return memcmp(sums, check, count * sizeof *sums) == 0;
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = isfinite(check[i]) ? fmax(largest, fabs(check[i])) : largest;
    for (size_t i = 0; i < count; i++)
        if (!(sums[i] == check[i] || (isnan(sums[i]) && isnan(check[i])) ||
              fabs(sums[i] - check[i]) <= 1e-11 * largest))
            return false;
    return true;
}

/* A disk that moves by a pixel gains one diameter of pixels and loses another. */
static double drag_bytes(const sb_bench *bench, const masking *m)
{
    return sb_bench_counts_bytes(bench) / (double)sb_area(m->size) * 4 * m->shape.radius;
}

static sb_status time_masks(sb_bench *bench, masking m, const char *const names[2], sb_scope *scope, sb_error *err)
{
    const sb_scan_info *info = sb_scan_describe(bench->scan);
    const size_t count = sb_area(m.of_region ? info->detector : info->scan);
    m.size = m.of_region ? info->scan : info->detector;
    SB_NEW_IN(m.mask, scope, sb_area(m.size), "a mask", err);
    if (!(m.sums = sb_scope_alloc(scope, 2 * count, sizeof(double), "the sums", err)))
        return SB_NO_MEMORY;
    m.check = (double *)m.sums + count;
    const double share = (double)sb_shape_mask(&m.shape, m.size, m.mask) / (double)sb_area(m.size);
    const double full_bytes = share * sb_bench_counts_bytes(bench);
    SB_TRY(sb_bench_time(bench, (sb_bench_stage){names[0], sum_mask, move_mask, &m, full_bytes, 0}, err));
    m.drag = true;
    SB_TRY(sb_bench_time(
        bench, (sb_bench_stage){names[1], sum_mask, move_mask, &m, drag_bytes(bench, &m), SB_DRAG_STEPS}, err));
    m.drag = false;
    SB_TRY(move_mask(bench, &m, SB_DRAG_STEPS, err));
    SB_TRY(sum(bench, &m, m.check, err));
    sb_bench_note(bench, names[1], "equals_full_sum", json_boolean(sums_agree(info->type, m.sums, m.check, count)));
    return SB_OK;
}

static sb_status com_images(sb_bench *bench, void *state, int step, sb_error *err)
{
    const masking *m = state;
    return sb_scan_com_images(bench->scan, m->mask, &bench->optics, m->sums, &(bool){false}, err);
}

static sb_status time_com(sb_bench *bench, sb_shape disk, sb_scope *scope, sb_error *err)
{
    const sb_scan_info *info = sb_scan_describe(bench->scan);
    masking m = {.drag = true, .shape = disk, .size = info->detector};
    SB_NEW_IN(m.mask, scope, sb_area(m.size), "a mask", err);
    if (!(m.sums = sb_scope_alloc(scope, SB_COM_IMAGES * sb_area(info->scan), sizeof(float), "the images", err)))
        return SB_NO_MEMORY;
    return sb_bench_time(
        bench, (sb_bench_stage){"detector_com_drag", com_images, move_mask, &m, drag_bytes(bench, &m), SB_DRAG_STEPS},
        err);
}

static sb_status time_detectors(sb_bench *bench, sb_scope *scope, sb_error *err)
{
    const sb_optics *o = &bench->optics;
    const int *scan = sb_scan_describe(bench->scan)->scan;
    const sb_shape disk = {
        SB_SHAPE_DISK, {o->center_px[0], o->center_px[1]}, .radius = o->semiangle_mrad / o->detector_step_mrad};
    const sb_shape region = {SB_SHAPE_DISK, {scan[0] / 2.0, scan[1] / 2.0}, .radius = 0.15 * SB_MIN(scan[0], scan[1])};
    SB_TRY(time_masks(bench, (masking){.shape = disk}, (const char *[]){"detector_full", "detector_drag"}, scope, err));
    SB_TRY(time_com(bench, disk, scope, err));
    return time_masks(bench, (masking){.of_region = true, .shape = region},
                      (const char *[]){"region_full", "region_drag"}, scope, err);
}

typedef struct {
    sb_session *session;
    sb_view view;
    int term;
    double step_rad, step_deg; /* of that lens term at the rim, and of the rotation */
} drawing;

static sb_status draw(sb_bench *bench, void *state, int step, sb_error *err)
{
    const drawing *d = state;
    sb_view view = d->view;
    sb_drawing drawn;
    const double steps = d->term == 0 ? step - SB_DRAG_STEPS / 2.0 : step; /* only the focus may turn negative */
    view.optics.lens_nm[d->term] += steps * d->step_rad / sb_rim_rad_per_nm(&view.optics, d->term);
    view.optics.rotation_deg = fmod(view.optics.rotation_deg + step * d->step_deg, 360);
    return sb_session_draw(d->session, &view, &drawn, err);
}

/* A click near a new frequency, with the widest search that a click has. */
static sb_status pick_spot(sb_bench *bench, void *session, int step, sb_error *err)
{
    const double aperture_per_A = sb_aperture_per_A(&bench->optics);
    const double near_per_A[2] = {0.4 * aperture_per_A, (0.3 + 0.01 * step) * aperture_per_A};
    return sb_session_spot(session, &bench->optics, near_per_A, aperture_per_A, &(sb_spot){0}, err);
}

static sb_status refit_region(sb_bench *bench, void *state, int step, sb_error *err)
{
    const int *scan = sb_scan_describe(bench->scan)->scan;
    const sb_settings settings = {bench->optics, .region = {{scan[0] / 4, scan[1] / 4}, {scan[0] / 2, scan[1] / 2}}};
    sb_options options = bench->options;
    sb_result *result = NULL;
    sb_options_set_settings(&options, &settings, true);
    SB_TRY(sb_reconstruct(bench->scan, &options, &result, err));
    sb_result_destroy(result);
    return SB_OK;
}

static sb_status close_session(sb_bench *bench, void *state, int step, sb_error *err)
{
    sb_session **session = state;
    sb_session_close(*session);
    *session = NULL;
    return SB_OK;
}

static sb_status open_session(sb_bench *bench, void *state, int step, sb_error *err)
{
    return sb_session_open(bench->scan, &bench->options, state, err);
}

static sb_status time_sliders(sb_bench *bench, sb_session *session, sb_error *err)
{
    const double bytes = bench->spectra_bytes;
    drawing native = {session, {bench->optics, .upsample = 1, .preview = true}, .step_rad = 0.1};
    drawing fine = native;
    fine.view.upsample = 3;
    drawing jumping = {session, fine.view, .step_deg = 7}, release = fine;
    release.view.preview = false;
    native.view.optics.depth_nm = 0;
    drawing astigmatic = native;
    astigmatic.term = 1;
    const sb_bench_stage stages[] = {
        {"session_preview_drag", draw, .state = &native, .bytes = bytes, .steps = SB_DRAG_STEPS},
        {"session_preview_drag_c12", draw, .state = &astigmatic, .bytes = bytes, .steps = SB_DRAG_STEPS},
        {"session_preview_drag_3x", draw, .state = &fine, .bytes = bytes, .steps = SB_DRAG_STEPS},
        {"session_preview_first_3x", draw, .state = &jumping, .bytes = bytes},
        {"session_release_3x", draw, .state = &release, .bytes = bytes},
        {"session_spot", pick_spot, .state = session},
        {"session_region_refit", refit_region, .bytes = bytes / 4},
    };
    json_object_set_new(bench->report, "session_plan", json_string(sb_session_plan(session)));
    for (size_t i = 0; i < SB_COUNT(stages); i++)
        SB_TRY(sb_bench_time(bench, stages[i], err));
    return SB_OK;
}

sb_status sb_bench_interaction(sb_bench *bench, sb_error *err)
{
    const bool masks = sb_bench_wants(bench, "detector") || sb_bench_wants(bench, "region");
    if (!masks && !sb_bench_wants(bench, "session"))
        return SB_OK;
    sb_options options = bench->options;
    options.memory_bytes = SB_MIN(bench->context->host.limit_bytes, options.memory_bytes ? SIZE_MAX : (size_t)6 << 30);
    SB_TRY(sb_bench_open(bench, &options, err));
    SB_TRY(sb_scan_load(bench->scan, err));
    sb_scope scope = {.host = &bench->context->host};
    SB_TRY(sb_scope_end(&scope, masks ? time_detectors(bench, &scope, err) : SB_OK));
    if (!sb_bench_wants(bench, "session"))
        return SB_OK;
    sb_session *session = NULL;
    sb_status status = sb_bench_time(
        bench, (sb_bench_stage){"session_open", open_session, close_session, &session, bench->spectra_bytes, 0}, err);
    if (status == SB_OK && !session)
        status = open_session(bench, &session, 0, err);
    if (status == SB_OK)
        status = time_sliders(bench, session, err);
    sb_session_close(session);
    return status;
}
