/* The viewer's handler as a notebook uses it: with no socket, and sharing its scan with the caller. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#include <jansson.h>

#include "viewer/viewer.h"

enum { ROWS = 5, COLUMNS = 7, SIDE = 6, PIXELS = SIDE * SIDE, POSITIONS = ROWS * COLUMNS };

typedef struct {
    uint16_t counts[POSITIONS * PIXELS];
    sb_context *context;
    sb_scan *scan;
    sb_viewer *viewer;
    sb_viewer_page *page;
} fixture;

static int open_viewer(void **state)
{
    fixture *f = *state = calloc(1, sizeof *f);
    for (int i = 0; i < POSITIONS * PIXELS; i++)
        f->counts[i] = (uint16_t)(10 + (unsigned)i * 2654435761U % 23);
    const sb_frame_source source = {
        .info = {.scan = {ROWS, COLUMNS}, .detector = {SIDE, SIDE}, .type = SB_UINT16, .recorded = sb_optics_unknown()},
        .frames = f->counts};
    sb_error err;
    assert_int_equal(sb_context_create(NULL, &f->context, &err), SB_OK);
    assert_int_equal(sb_scan_wrap(f->context, &source, NULL, &f->scan, &err), SB_OK);
    assert_int_equal(sb_viewer_open(f->context, f->scan, NULL, "array", "unused", &f->viewer, &err), SB_OK);
    f->page = sb_viewer_join(f->viewer);
    return 0;
}

/* The page leaves last, which must be safe. */
static int close_viewer(void **state)
{
    fixture *f = *state;
    size_t bytes = 0;
    sb_viewer_close(f->viewer);
    sb_scan_close(f->scan);
    sb_context_destroy(f->context);
    assert_null(sb_viewer_next(f->page, &bytes));
    sb_viewer_receive(f->page, "{}", 2);
    sb_viewer_leave(f->page);
    free(f);
    return 0;
}

static void say(const fixture *f, const char *message)
{
    sb_viewer_receive(f->page, message, strlen(message));
}

/* Waits for a virtual image from one pixel, which lasts until the page's next message. */
static const float *next_point_image(const fixture *f)
{
    for (;;) {
        size_t bytes = 0;
        const char *at = sb_viewer_next(f->page, &bytes), *end = at + bytes;
        assert_non_null(at);
        say(f, "{\"drawn\": 1}");
        while (at < end) {
            uint32_t sizes[2];
            memcpy(sizes, at, sizeof sizes);
            json_t *header = json_loadb(at + sizeof sizes, sizes[0], 0, NULL);
            const bool found = strcmp(json_string_value(json_object_get(header, "name")), "image") == 0 &&
                               json_integer_value(json_object_get(json_object_get(header, "value"), "count")) == 1;
            json_decref(header);
            at += sizeof sizes + (sizes[0] + 3) / 4 * 4 + (sizes[1] + 3) / 4 * 4;
            if (found)
                return (const float *)(const void *)at - POSITIONS;
        }
    }
}

static void of_the_inputs_during_a_hold_only_the_newest_is_computed(void **state)
{
    const fixture *f = *state;
    sb_viewer_hold(f->viewer);
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        char message[200];
        snprintf(message, sizeof message,
                 "{\"set\": {\"detector\": {\"kind\": \"point\", \"center\": [%d, %d], \"radius\": 1, "
                 "\"inner_radius\": 0, \"half_size\": [1, 1]}}}",
                 pixel / SIDE, pixel % SIDE);
        say(f, message);
        double pattern[PIXELS];
        sb_error err;
        assert_int_equal(sb_scan_pattern(f->scan, 0, 1, pattern, &err), SB_OK);
        assert_true(pattern[pixel] == f->counts[PIXELS + pixel]);
    }
    sb_viewer_release(f->viewer);
    const float *image = next_point_image(f);
    for (int position = 0; position < POSITIONS; position++)
        assert_true(image[position] == f->counts[position * PIXELS + PIXELS - 1]);
}

static void settings_made_on_a_page_can_be_read_back(void **state)
{
    const fixture *f = *state;
    say(f, "{\"set\": {\"focus\": {\"calibration\": {\"rotation_deg\": 10, \"aberrations\": {\"C10_nm\": -4.5}}, "
           "\"method\": \"phase\", \"upsample\": 2, \"region\": [1, 4, 2, 7]}}, \"do\": \"other-branch\"}");
    const sb_settings settings = sb_viewer_settings(f->viewer);
    assert_true(settings.optics.lens_nm[0] == 4.5);
    assert_true(settings.optics.rotation_deg == 190 || settings.optics.rotation_deg == -170);
    assert_int_equal(settings.method, SB_METHOD_PHASE);
    assert_int_equal(settings.upsample, 2);
    assert_memory_equal(&settings.region, (&(sb_region){{1, 2}, {3, 5}}), sizeof settings.region);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(of_the_inputs_during_a_hold_only_the_newest_is_computed, open_viewer,
                                        close_viewer),
        cmocka_unit_test_setup_teardown(settings_made_on_a_page_can_be_read_back, open_viewer, close_viewer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
