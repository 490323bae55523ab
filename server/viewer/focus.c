/* The pictures of the Focus view: a preview while a slider moves, then the exact image, and last the loss. */
#include <math.h>
#include <string.h>

#include "state.h"

enum { LENS_SIDE = 128, PREVIEW_FFT_SIDE = 256, EXACT_FFT_SIDE = 1024, COARSEST = 5, PACED_FRAMES = 20 };
static const double SLOW_PREVIEW_S = 0.025, QUICK_EXACT_S = 0.1, TURN_RAD = 6.283185307179586;

/* A value that is to be measured is served only by a session that measured it. */
static bool serves(double wanted, double asked, double held)
{
    return isnan(wanted) ? isnan(asked) : fabs(wanted - held) <= 1e-12 * fabs(held);
}

static bool session_serves(const viewer_worker *worker, const sb_optics *wanted)
{
    const sb_optics *asked = &worker->session_asked, *held = sb_session_optics(worker->session);
    bool same = serves(wanted->voltage_kV, asked->voltage_kV, held->voltage_kV) &&
                serves(wanted->semiangle_mrad, asked->semiangle_mrad, held->semiangle_mrad) &&
                serves(wanted->detector_step_mrad, asked->detector_step_mrad, held->detector_step_mrad) &&
                serves(wanted->ellipticity, asked->ellipticity, held->ellipticity) &&
                serves(wanted->long_axis_deg, asked->long_axis_deg, held->long_axis_deg);
    for (int axis = 0; axis < 2; axis++)
        same = same && serves(wanted->scan_step_A[axis], asked->scan_step_A[axis], held->scan_step_A[axis]) &&
               serves(wanted->center_px[axis], asked->center_px[axis], held->center_px[axis]) &&
               serves(wanted->gap_px[axis], asked->gap_px[axis], held->gap_px[axis]) &&
               serves(wanted->gap_after_px[axis], asked->gap_after_px[axis], held->gap_after_px[axis]);
    return same;
}

void viewer_close_session(sb_viewer *viewer)
{
    sb_session_close(viewer->worker.session);
    viewer->worker.session = NULL;
    viewer->worker.ready = viewer->worker.pick.any = false;
    viewer->worker.crop = (sb_region){0};
}

static void describe_session(sb_viewer *viewer)
{
    const sb_session *session = viewer->worker.session;
    json_t *strengths = json_array();
    for (int term = 0; term < SB_LENS_TERMS; term++)
        json_array_append_new(strengths, sb_json_number(sb_rim_rad_per_nm(sb_session_optics(session), term)));
    viewer_publish(viewer, CHANNEL_SESSION,
                   json_pack("{s:s,s:o}", "plan", sb_session_plan(session), "rim_rad_per_nm", strengths));
}

static sb_status open_session(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const sb_settings whole = {.optics = viewer_shown_optics(&worker->inputs.focus.optics)};
    sb_options *options = NULL;
    viewer_close_session(viewer);
    SB_TRY(sb_options_create(viewer->options, &options, err));
    sb_options_set_settings(options, &whole, false);
    const sb_status status = sb_session_open(viewer->scan, options, &worker->session, err);
    sb_options_destroy(options);
    worker->session_asked = whole.optics;
    if (status == SB_OK)
        describe_session(viewer);
    return status;
}

sb_status viewer_prepare_session(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const sb_region *region = &worker->inputs.focus.region;
    if (!worker->session || !session_serves(worker, &worker->inputs.focus.optics))
        SB_TRY(open_session(viewer, err));
    if (memcmp(region, &worker->crop, sizeof *region) != 0) {
        worker->ready = worker->pick.any = false;
        worker->crop.size[0] = -1; /* unknown, should this fail */
        SB_TRY(sb_session_crop(worker->session, region->size[0] ? region : NULL, err));
        worker->crop = *region;
    }
    worker->ready = true;
    return SB_OK;
}

static json_t *header(const sb_view *view, const double step[2])
{
    return json_pack("{s:i,s:[ff]}", "share", view->pixel_share, "step", step[0], step[1]);
}

static sb_status publish_lens(sb_viewer *viewer, const sb_view *view, sb_error *err)
{
    sb_image probe, plate;
    SB_TRY(sb_figure_probe_in(viewer->context, &view->optics, LENS_SIDE, &probe, err));
    viewer_publish_picture(viewer, CHANNEL_PROBE, &probe, view->preview, header(view, probe.pixel_A));
    sb_figure_free(&probe);
    SB_TRY(sb_figure_phase_plate(&view->optics, LENS_SIDE, &plate, err));
    float *values = (float *)plate.values;
    for (int i = 0; i < LENS_SIDE * LENS_SIDE; i++)
        values[i] -= (float)(TURN_RAD * rint(values[i] / TURN_RAD));
    const double step_mrad = 2 * view->optics.semiangle_mrad / LENS_SIDE;
    viewer_publish_picture(viewer, CHANNEL_PLATE, &plate, view->preview,
                           header(view, (double[]){step_mrad, step_mrad}));
    sb_figure_free(&plate);
    return SB_OK;
}

static sb_view view_of(const viewer_worker *worker)
{
    const sb_settings *focus = &worker->inputs.focus;
    const sb_optics *held = sb_session_optics(worker->session);
    sb_view view = {
        .optics = viewer_shown_optics(&focus->optics), .method = focus->method, .upsample = focus->upsample};
    view.optics.detector_step_mrad = held->detector_step_mrad;
    memcpy(view.optics.center_px, held->center_px, sizeof held->center_px);
    return view;
}

static sb_status publish_phase(sb_viewer *viewer, const sb_view *view, const sb_image *phase, sb_error *err)
{
    json_t *about = header(view, phase->pixel_A);
    json_object_set(about, "of", viewer->worker.setting);
    viewer_publish_picture(viewer, CHANNEL_PHASE, phase, view->preview, about);
    json_decref(viewer->worker.exact_of);
    viewer->worker.exact_of = NULL;
    SB_TRY(viewer_publish_fft(viewer, CHANNEL_FFT, phase, view->preview ? PREVIEW_FFT_SIDE : EXACT_FFT_SIDE,
                              view->preview, header(view, phase->pixel_A), err));
    return publish_lens(viewer, view, err);
}

static bool has_spot(const viewer_worker *worker)
{
    const viewer_pick *a = &worker->pick, *b = &worker->inputs.pick;
    return a->any && b->any && a->per_A[0] == b->per_A[0] && a->per_A[1] == b->per_A[1];
}

/* A pick finds its spot once, and keeps to it while the optics change. */
sb_status viewer_draw_spot(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const viewer_pick *pick = &worker->inputs.pick;
    if (!worker->ready || !pick->any)
        return SB_OK;
    const sb_view view = view_of(worker);
    const bool found = has_spot(worker);
    sb_spot spot;
    SB_TRY(sb_session_spot(worker->session, &view.optics, found ? worker->spot_per_A : pick->per_A,
                           found ? 0 : pick->within_per_A, &spot, err));
    worker->pick = *pick;
    memcpy(worker->spot_per_A, spot.per_A, sizeof spot.per_A);
    viewer_publish_picture(viewer, CHANNEL_SPOT, &spot.maps, false,
                           json_pack("{s:[ff],s:[ff],s:f,s:i}", "picked", pick->per_A[0], pick->per_A[1], "per_A",
                                     spot.per_A[0], spot.per_A[1], "explained", spot.explained, "bin", spot.bin));
    return SB_OK;
}

/* Coarseness 0 is the chosen upsampling, 1 is none, and each further step halves the bright-field pixels. It follows
 * the mean of many frames, because a session does a drag's work in bursts, and starts afresh after each change. */
static void keep_pace(viewer_worker *worker, double took_s)
{
    if (worker->paced_frames++ == 0) /* the first also prepares for the rest */
        return;
    worker->paced_s += took_s;
    if (worker->paced_frames <= PACED_FRAMES && worker->paced_s < PACED_FRAMES * SLOW_PREVIEW_S)
        return;
    const double mean_s = worker->paced_s / (worker->paced_frames - 1);
    const double growth = worker->coarseness == 1 ? worker->exact_growth : 2;
    if (mean_s > SLOW_PREVIEW_S)
        worker->coarseness = (int)fmin(worker->coarseness + 1 + (mean_s > 4 * SLOW_PREVIEW_S), COARSEST);
    else if (mean_s * growth < 0.6 * SLOW_PREVIEW_S && worker->coarseness > 0)
        worker->coarseness--;
    worker->paced_frames = 0;
    worker->paced_s = 0;
}

sb_status viewer_draw_preview(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    const bool exact_is_near = worker->exact_s < QUICK_EXACT_S || json_equal(worker->setting, worker->exact_of);
    if (!worker->ready || (!worker->inputs.moving && exact_is_near))
        return SB_OK;
    const int coarseness = worker->inputs.whole_previews ? 0 : worker->coarseness;
    const double start_s = sb_now_s();
    sb_view view = view_of(worker);
    view.preview = true;
    view.upsample = coarseness ? 1 : view.upsample;
    view.pixel_share = coarseness ? 1 << (coarseness - 1) : 1;
    sb_drawing drawing;
    SB_TRY(sb_session_draw(worker->session, &view, &drawing, err));
    SB_TRY(publish_phase(viewer, &view, &drawing.phase, err));
    if (has_spot(worker))
        SB_TRY(viewer_draw_spot(viewer, err));
    if (worker->inputs.moving && !worker->inputs.whole_previews)
        keep_pace(worker, sb_now_s() - start_s);
    return SB_OK;
}

static void publish_scores(sb_viewer *viewer, const sb_drawing *drawing)
{
    viewer_publish(viewer, CHANNEL_SCORES,
                   json_pack("{s:O?,s:o,s:o}", "of", viewer->worker.setting, "agreement",
                             sb_json_number(drawing->agreement), "loss", sb_json_number(drawing->loss)));
}

sb_status viewer_draw_exact(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    if (!worker->ready || json_equal(worker->setting, worker->exact_of))
        return SB_OK;
    const double start_s = sb_now_s();
    const sb_view view = view_of(worker);
    sb_drawing drawing;
    SB_TRY(sb_session_draw(worker->session, &view, &drawing, err));
    SB_TRY(publish_phase(viewer, &view, &drawing.phase, err));
    publish_scores(viewer, &drawing);
    worker->exact_s = sb_now_s() - start_s;
    worker->exact_growth = pow(view.optics.scan_step_A[0] / drawing.phase.pixel_A[0], 2);
    worker->exact_of = json_deep_copy(worker->setting);
    worker->loss_due = true;
    return SB_OK;
}

/* The loss costs more than the image, which therefore does not wait for it. */
sb_status viewer_score_loss(sb_viewer *viewer, sb_error *err)
{
    viewer_worker *worker = &viewer->worker;
    if (!worker->ready || !worker->loss_due || !json_equal(worker->setting, worker->exact_of))
        return SB_OK;
    sb_view view = view_of(worker);
    view.method = SB_METHOD_SSB;
    view.upsample = 1;
    view.loss = true;
    sb_drawing drawing;
    SB_TRY(sb_session_draw(worker->session, &view, &drawing, err));
    publish_scores(viewer, &drawing);
    worker->loss_due = false;
    return SB_OK;
}
