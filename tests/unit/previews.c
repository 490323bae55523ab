/* Previews against exact images, on every device. The counts are pure noise, which is the worst case: no signal adds up
 * over the pixels to dwarf the errors. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "math/scalar.h"
#include "methods/direct/drag.h"
#include "methods/direct/image.h"
#include "optics/optics.h"
#include "support/devices.h"
#include "support/random_scan.h"

#include "math/narrow.h"

enum { ROWS = 70, COLUMNS = 21, MOST = 9 * ROWS * COLUMNS };

static void draw(sb_bright_field *bright, const sb_optics *optics, sb_method method, int upsample, float *image)
{
    sb_error err;
    sb_direct_image direct;
    assert_ok(
        sb_direct_image_make(bright, optics, &(sb_image_request){method, upsample, .strength = 0.03}, &direct, &err));
    assert_ok(sb_direct_image_phase(&direct, image, &err));
    sb_direct_image_release(&direct);
}

/* The rms difference from the exact image, as a share of its deviation. */
static double error_of(const float *image, const sb_bright_field *bright, const sb_optics *optics, sb_method method,
                       int upsample)
{
    static float exact[MOST];
    sb_bright_field streamed = *bright;
    streamed.kept = NULL;
    streamed.kept_count = 0;
    draw(&streamed, optics, method, upsample, exact);
    return relative_error(image, exact, (size_t)(upsample * upsample) * ROWS * COLUMNS);
}

static void check_formats(sb_device *device)
{
    /* Rounding to steps of s errs by s / sqrt(12): about 2e-4 for 11 bits, 2.6% for 4, and 0.55% for 127 levels up to a
     * block's largest value. The lower bounds show that the format was used. */
    static const struct {
        int format;
        double least, most;
    } FORMATS[] = {{SB_F16, 1e-4, 3e-4}, {SB_E4M3FN, 0.015, 0.03}, {SB_I8, 0.003, 0.007}};
    static float image[MOST];
    sb_error err;
    const sb_optics optics = random_optics(3, 3, true);
    random_scan s = random_scan_open(device, &optics, ROWS, COLUMNS, 1);
    for (size_t i = 0; i < SB_COUNT(FORMATS); i++) {
        assert_ok(sb_bright_field_keep_spectra(&s.bright, FORMATS[i].format, &err));
        for (sb_method method = SB_METHOD_SSB; method <= SB_METHOD_COMPLEX; method++) {
            draw(&s.bright, &optics, method, 2, image);
            const double error = error_of(image, &s.bright, &optics, method, 2);
            if (!(error > FORMATS[i].least && error < FORMATS[i].most))
                fail_msg("format %d, method %d: off by %g", FORMATS[i].format, method, error);
        }
        sb_bright_field_drop_spectra(&s.bright);
    }
    random_scan_close(&s);
}

static void each_format_errs_by_its_rounding(void **state)
{
    on_every_device(check_formats);
}

typedef struct {
    int term, order, upsample, format;
    bool thick;
    double step_rad;
} drag_case;

/* To the far end of what the moments serve, where their error is largest. */
static void check_drag(random_scan *s, const drag_case *c)
{
    static float image[MOST];
    sb_error err;
    sb_drag_sums drag = {0};
    const sb_optics before = random_optics((uint64_t)c->term, c->order, c->thick);
    const double step_nm = c->step_rad / sb_rim_rad_per_nm(&before, c->term);
    sb_optics now = before;
    now.lens_nm[c->term] += step_nm;
    assert_int_equal(sb_dragged_term(&before, &now), c->term);
    assert_ok(sb_bright_field_keep_spectra(&s->bright, c->format, &err));
    assert_ok(sb_drag_prepare(&drag, &s->bright, c->upsample, &before, &now, &err));
    int steps = 0;
    for (bool more = true; more; steps++) {
        const sb_optics here = now;
        now.lens_nm[c->term] += step_nm;
        more = sb_drag_serves(&drag, c->upsample, &now);
        if (more && steps % 16)
            continue;
        assert_ok(sb_drag_image(&drag, &s->bright, &here, image, &err));
        const double error = error_of(image, &s->bright, &here, SB_METHOD_SSB, c->upsample);
        if (!(error < 0.01)) /* 0.55% from int8 and up to 0.6% from the moments, which are independent */
            fail_msg("term %d, step %d: off by %g", c->term, steps, error);
    }
    assert_true(steps >= 10);
    sb_drag_release(&drag);
    sb_bright_field_drop_spectra(&s->bright);
}

static void check_drags(sb_device *device)
{
    static const drag_case CASES[] = {{0, 1, 1, SB_I8, false, 0.1},   {0, 1, 3, SB_I8, true, -0.1},
                                      {1, 1, 2, SB_F32, true, 0.1},   {0, 5, 2, SB_I8, true, 0.1},
                                      {2, 1, 1, SB_F16, false, -0.1}, {4, 3, 1, SB_F32, false, 0.1},
                                      {13, 5, 2, SB_I8, true, 0.1}};
    const sb_optics optics = random_optics(0, 0, false);
    random_scan s = random_scan_open(device, &optics, ROWS, COLUMNS, 0);
    for (size_t i = 0; i < SB_COUNT(CASES); i++)
        check_drag(&s, &CASES[i]);
    random_scan_close(&s);
}

static void a_drag_stays_near_the_exact_image(void **state)
{
    on_every_device(check_drags);
}

static void only_a_small_change_of_one_size_is_a_drag(void **state)
{
    const sb_optics before = random_optics(1, 2, true);
    assert_int_equal(sb_dragged_term(&before, &before), -1);
    sb_optics now = before;
    now.lens_nm[0] += 5 / sb_rim_rad_per_nm(&before, 0);
    assert_int_equal(sb_dragged_term(&before, &now), -1);
    double *const others[] = {&now.lens_nm[1],   &now.lens_deg[1],  &now.rotation_deg,
                              &now.tilt_mrad[0], &now.tilt_mrad[1], &now.depth_nm};
    for (size_t i = 0; i < SB_COUNT(others); i++) {
        now = before;
        now.lens_nm[0] += 0.01;
        assert_int_equal(sb_dragged_term(&before, &now), 0);
        *others[i] += 0.01;
        assert_int_equal(sb_dragged_term(&before, &now), -1);
    }
}

/* Kept spectra leave pixels out in one way, and streamed ones in another. */
static void check_shares(sb_device *device)
{
    static float image[MOST];
    sb_error err;
    const sb_optics optics = random_optics(5, 5, true);
    random_scan s = random_scan_open(device, &optics, ROWS, COLUMNS, 0);
    sb_bright_field listed, masked;
    assert_ok(sb_bright_field_subset(&s.bright, 3, &listed, &err));
    assert_in_range(3 * listed.count, s.bright.count - 9, s.bright.count + 9);
    assert_ok(sb_bright_field_keep_spectra(&s.bright, SB_F32, &err));
    assert_ok(sb_bright_field_subset(&s.bright, 3, &masked, &err));
    for (sb_method method = SB_METHOD_SSB; method <= SB_METHOD_COMPLEX; method++) {
        draw(&masked, &optics, method, 2, image);
        assert_true(error_of(image, &listed, &optics, method, 2) < 1e-4);
        assert_true(error_of(image, &s.bright, &optics, method, 2) > 0.3);
    }
    sb_bright_field_release(&listed);
    sb_bright_field_release(&masked);
    random_scan_close(&s);
}

static void a_share_of_the_pixels_is_those_pixels_alone(void **state)
{
    on_every_device(check_shares);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_format_errs_by_its_rounding),
        cmocka_unit_test(a_drag_stays_near_the_exact_image),
        cmocka_unit_test(only_a_small_change_of_one_size_is_a_drag),
        cmocka_unit_test(a_share_of_the_pixels_is_those_pixels_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
