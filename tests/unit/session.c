/* Sessions through the public calls, on a simulated scan. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/random.h"
#include "runtime/context.h"
#include "support/devices.h"
#include "support/reference.h"

enum { ROWS = 44, COLUMNS = 37, SIDE = 24, MOST = 9 * ROWS * COLUMNS };
static sb_simulation simulation;
static uint16_t frames[ROWS * COLUMNS * SIDE * SIDE];

typedef struct {
    sb_options *options;
    sb_context *context;
    sb_scan *scan;
    sb_session *session;
    int polls_left; /* until it cancels; never if negative */
} rig;

static bool count_down(void *user, const char *stage, double fraction)
{
    rig *r = user;
    r->context->host.polled_s = 0; /* so that every chance to stop is taken, however quick the machine */
    return r->polls_left < 0 || r->polls_left-- > 0;
}

static void open_rig(rig *r, const char *device, const char *spectra)
{
    sb_error err;
    *r = (rig){.polls_left = -1};
    sb_frame_source source = {{{ROWS, COLUMNS}, {SIDE, SIDE}, SB_UINT16, .recorded = sb_simulation_optics(&simulation)},
                              .frames = frames};
    assert_ok(sb_options_create(NULL, &r->options, &err));
    const char *settings[][2] = {{"device", device}, {"spectra", spectra}, {"threads", "3"}, {"order", "1"}};
    for (size_t i = 0; i < SB_COUNT(settings); i++)
        assert_ok(sb_options_set(r->options, settings[i][0], settings[i][1], &err));
    assert_ok(sb_context_create(r->options, &r->context, &err));
    sb_context_on_progress(r->context, count_down, r);
    assert_ok(sb_scan_wrap(r->context, &source, r->options, &r->scan, &err));
    assert_ok(sb_session_open(r->scan, r->options, &r->session, &err));
}

static void close_rig(rig *r)
{
    sb_session_close(r->session);
    sb_scan_close(r->scan);
    sb_context_destroy(r->context);
    sb_options_destroy(r->options);
}

typedef struct {
    float values[MOST];
    size_t count;
    double scores[2];
} picture;

static sb_status try_draw(rig *r, const sb_view *view, picture *p)
{
    sb_error err;
    sb_drawing drawing;
    const sb_status status = sb_session_draw(r->session, view, &drawing, &err);
    if (status != SB_OK && status != SB_CANCELLED)
        fail_msg("%s", err.message);
    if (status != SB_OK)
        return status;
    p->count = sb_area(drawing.phase.size);
    memcpy(p->values, drawing.phase.values, p->count * sizeof(float));
    p->scores[0] = drawing.agreement;
    p->scores[1] = drawing.loss;
    return SB_OK;
}

static void draw(rig *r, sb_view view, bool preview, picture *p)
{
    view.preview = preview;
    assert_int_equal(try_draw(r, &view, p), SB_OK);
}

static void assert_same(const picture *a, const picture *b)
{
    assert_int_equal(a->count, b->count);
    assert_memory_equal(a->values, b->values, a->count * sizeof(float));
    assert_memory_equal(a->scores, b->scores, sizeof a->scores);
}

static sb_view true_view(void)
{
    return (sb_view){.optics = sb_simulation_optics(&simulation), .upsample = 2, .loss = true};
}

static sb_result *reconstruct(rig *r, const sb_view *view, sb_region region, bool fit)
{
    sb_error err;
    sb_options *options = NULL;
    sb_result *result = NULL;
    sb_settings settings = {view->optics, region, view->method, view->upsample};
    settings.optics.detector_step_mrad = sb_session_optics(r->session)->detector_step_mrad;
    memcpy(settings.optics.center_px, sb_session_optics(r->session)->center_px, sizeof settings.optics.center_px);
    assert_ok(sb_options_create(r->options, &options, &err));
    sb_options_set_settings(options, &settings, fit);
    const sb_status status = sb_reconstruct(r->scan, options, &result, &err);
    if (status != SB_OK && status != SB_CANCELLED)
        fail_msg("%s", err.message);
    sb_options_destroy(options);
    return result;
}

static int pick(uint64_t *seed, int count)
{
    return (int)(sb_random(seed) % (uint64_t)count);
}

static sb_region random_region(uint64_t *seed)
{
    return (sb_region){{pick(seed, 8), pick(seed, 5)}, {24 + pick(seed, 13), 24 + pick(seed, 9)}};
}

/* Any frame may be cancelled. Those that are not must be near the exact image. */
static void drag_a_slider(rig *r, sb_view *view, uint64_t *seed)
{
    static picture preview, exact;
    sb_optics *o = &view->optics;
    const int terms[] = {0, 0, 1, 2, 4}, slider = pick(seed, 9), term = terms[slider % 5];
    double *const others[] = {&o->rotation_deg, &o->tilt_mrad[1], &o->depth_nm, &o->lens_deg[1]};
    const double step = (sb_random_unit(seed) - 0.5) * (slider < 5 ? 1 / sb_rim_rad_per_nm(o, term) : 2);
    sb_status status = SB_OK;
    view->preview = true;
    for (int frame = pick(seed, 14); frame >= 0; frame--) {
        *(slider < 5 ? &o->lens_nm[term] : others[slider - 5]) += step;
        r->polls_left = pick(seed, 4) ? -1 : pick(seed, 12);
        status = try_draw(r, view, &preview);
    }
    r->polls_left = -1;
    if (status != SB_OK || view->pixel_share > 1)
        return;
    draw(r, *view, false, &exact);
    assert_true(isnan(preview.scores[0]) && isnan(preview.scores[1]));
    assert_true(relative_error(preview.values, exact.values, exact.count) < 0.02);
}

static void act(rig *r, sb_view *view, sb_region *region, uint64_t *seed)
{
    static picture ignored;
    sb_error err;
    const int action = pick(seed, 12);
    r->polls_left = pick(seed, 2) ? -1 : pick(seed, 30);
    if (action == 0) {
        view->pixel_share = pick(seed, 2) * (2 + pick(seed, 3));
    } else if (action == 1) {
        view->upsample = 1 + pick(seed, 3);
        view->method = pick(seed, 4) ? SB_METHOD_SSB : (sb_method)(1 + pick(seed, 2));
    } else if (action == 2) {
        *region = pick(seed, 2) ? random_region(seed) : (sb_region){{0, 0}, {ROWS, COLUMNS}};
        const sb_status status = sb_session_crop(r->session, region->size[0] < ROWS ? region : NULL, &err);
        assert_true(status == SB_OK || status == SB_CANCELLED);
    } else if (action == 3) {
        sb_result_destroy(reconstruct(r, view, random_region(seed), true));
    } else if (action == 4) {
        view->preview = false;
        try_draw(r, view, &ignored);
    } else {
        drag_a_slider(r, view, seed);
    }
    r->polls_left = -1;
}

static void check_sequence(const char *device, const char *spectra, uint64_t seed, int actions)
{
    static picture used, fresh;
    sb_error err;
    rig r;
    sb_view view = true_view();
    sb_region region = {{0, 0}, {ROWS, COLUMNS}};
    open_rig(&r, device, spectra);
    while (actions--)
        act(&r, &view, &region, &seed);
    draw(&r, view, false, &used);
    close_rig(&r);
    open_rig(&r, device, spectra);
    assert_ok(sb_session_crop(r.session, &region, &err));
    draw(&r, view, false, &fresh);
    close_rig(&r);
    assert_same(&used, &fresh);
}

static void any_sequence_ends_in_a_fresh_sessions_image(void **state)
{
    const char *const spectra[] = {"int8", "float32", "auto", "float16", "none"};
    for (uint64_t seed = 0; seed < 10; seed++)
        check_sequence("cpu", spectra[seed % SB_COUNT(spectra)], seed, 16);
}

static void check_gpu_sequence(sb_device *device)
{
    check_sequence(device->kind == SB_DEVICE_CUDA ? "cuda" : "opencl", "int8", 4, 8);
}

static void so_it_does_on_a_gpu(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_gpu_sequence);
}

static void every_plan_gives_the_saved_image_and_returns_to_it(void **state)
{
    static const char *const PLANS[][2] = {
        {"auto", "Exact spectra"}, {"e4m3fn", "Narrow spectra"}, {"none", "streams from the compressed scan"}};
    static picture first, part, again;
    const sb_region region = {{5, 3}, {31, 30}};
    const sb_view view = true_view();
    sb_error err;
    for (size_t i = 0; i < SB_COUNT(PLANS); i++) {
        rig r;
        open_rig(&r, "cpu", PLANS[i][0]);
        assert_non_null(strstr(sb_session_plan(r.session), PLANS[i][1]));
        draw(&r, view, false, &first);
        assert_ok(sb_session_crop(r.session, &region, &err));
        draw(&r, view, false, &part);
        assert_ok(sb_session_crop(r.session, NULL, &err));
        draw(&r, view, false, &again);
        assert_same(&first, &again);
        for (int cropped = 0; cropped < 2; cropped++) {
            sb_result *saved = reconstruct(&r, &view, cropped ? region : (sb_region){0}, false);
            const picture *shown = cropped ? &part : &first;
            assert_memory_equal(sb_result_image(saved, "phase")->values, shown->values, shown->count * sizeof(float));
            sb_result_destroy(saved);
        }
        close_rig(&r);
    }
}

static void a_subset_keeps_nothing_from_the_full_set(void **state)
{
    static picture dragged, fresh;
    sb_view view = true_view();
    rig r;
    open_rig(&r, "cpu", "int8");
    for (int frame = 0; frame < 4; frame++) {
        view.optics.lens_nm[0] += 0.05;
        view.pixel_share = frame < 3 ? 1 : 4;
        draw(&r, view, true, &dragged);
    }
    close_rig(&r);
    open_rig(&r, "cpu", "int8");
    draw(&r, view, true, &fresh);
    close_rig(&r);
    assert_same(&dragged, &fresh);
}

static void spectra_give_way_to_an_image_that_needs_their_room(void **state)
{
    static picture roomy, cramped;
    const sb_view view = true_view();
    rig r;
    open_rig(&r, "cpu", "auto");
    draw(&r, view, false, &roomy);
    r.context->host.limit_bytes = r.context->host.used_bytes;
    draw(&r, view, false, &cramped);
    assert_null(strstr(sb_session_plan(r.session), "and int8"));
    assert_memory_equal(roomy.values, cramped.values, roomy.count * sizeof(float));
    close_rig(&r);
}

static void absurd_requests_are_refused(void **state)
{
    sb_error err;
    sb_drawing drawing;
    rig r;
    open_rig(&r, "cpu", "auto");
    sb_view views[] = {
        {.upsample = 9}, {.pixel_share = -1}, {.method = SB_METHOD_COUNT}, {.optics.lens_nm[2] = INFINITY}};
    for (size_t i = 0; i < SB_COUNT(views); i++)
        assert_int_equal(sb_session_draw(r.session, &views[i], &drawing, &err), SB_BAD_OPTION);
    const sb_region regions[] = {{{-1, 0}, {4, 4}}, {{0, 0}, {0, 4}}, {{1, 0}, {ROWS, 4}}, {{0, 9}, {4, INT32_MAX}}};
    for (size_t i = 0; i < SB_COUNT(regions); i++)
        assert_int_equal(sb_session_crop(r.session, &regions[i], &err), SB_BAD_OPTION);
    assert_ok(sb_session_draw(r.session, &(sb_view){.optics = sb_optics_unknown()}, &drawing, &err));
    close_rig(&r);
}

static int simulate(void **state)
{
    sb_error err;
    sb_context *context = NULL;
    assert_ok(sb_simulation_preset(NULL, &simulation, &err));
    memcpy(simulation.scan, (int[]){ROWS, COLUMNS}, sizeof simulation.scan);
    simulation.detector[0] = simulation.detector[1] = SIDE;
    simulation.type = SB_UINT16;
    simulation.flagged_pixels = simulation.stuck_pixels = 0;
    assert_ok(sb_context_create(NULL, &context, &err));
    assert_ok(sb_simulate_counts(context, &simulation, frames, &err));
    sb_context_destroy(context);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_sequence_ends_in_a_fresh_sessions_image),
        cmocka_unit_test(so_it_does_on_a_gpu),
        cmocka_unit_test(every_plan_gives_the_saved_image_and_returns_to_it),
        cmocka_unit_test(a_subset_keeps_nothing_from_the_full_set),
        cmocka_unit_test(spectra_give_way_to_an_image_that_needs_their_room),
        cmocka_unit_test(absurd_requests_are_refused),
    };
    return cmocka_run_group_tests(tests, simulate, NULL);
}
