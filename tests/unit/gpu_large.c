/* More than 2^32 counts, and spectra beyond 4 GiB in one buffer. A processor takes about a minute, so it runs this only
 * if SIDEBAND_TEST_LARGE is set. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "device/fit_steps.h"
#include "support/devices.h"

enum { ROWS = 260, SIDE = 256, POSITIONS = ROWS * SIDE, PIXELS = SIDE * SIDE };

/* Each frame has one lit pixel. The last pixel is lit in the last frame, and in the one PIXELS before it. */
static size_t lit_pixel(size_t position)
{
    return (position + (size_t)2 * PIXELS - POSITIONS) % PIXELS;
}

static uint8_t lit_value(size_t position)
{
    return (uint8_t)(1 + position % 251);
}

static sb_status read_frames(sb_frames *frames, size_t first, size_t count, void *out, sb_error *err)
{
    uint8_t *bytes = memset(out, 0, count * PIXELS);
    for (size_t i = 0; i < count; i++)
        bytes[i * PIXELS + lit_pixel(first + i)] = lit_value(first + i);
    return SB_OK;
}

/* The image of the last pixel, from the last of `planes` planes; the others' pixels lie far outside the disk. */
static void image_from_last_plane(sb_device *device, const sb_store *store, size_t planes, float *image)
{
    sb_error err;
    double total = 0;
    const sb_image_steps *steps = device->image;
    const sb_probe probe = {{{0.1F, 0}, {0, 0.1F}}, 10, {0.005F, 0.005F}, {0.7F, 0, 0.7F}, 2, 0, {0, 0}};
    sb_spectra spectra = {.scan = {ROWS, SIDE}, .count = planes};
    sb_sums sums = {{0}, SB_SUM_SSB, {ROWS, SIDE}, 1, .reach = 9};
    sb_offset *offsets = test_calloc(planes, sizeof *offsets);
    for (size_t i = 0; i < planes; i++)
        offsets[i].row_px = i + 1 < planes ? 99 : 4;
    assert_ok(
        device->memory->allocate(device, planes * steps->plane_bytes(device, sums.scan), "", &spectra.planes, &err));
    assert_ok(device->memory->allocate(device, steps->sums_bytes(device, &sums), "", &sums.values, &err));
    assert_ok(steps->spectra(device, store, (sb_region){{0, 0}, {ROWS, SIDE}},
                             (sb_plane_list){(uint32_t[]){PIXELS - 1}, NULL, 1}, &spectra, planes - 1, &total, &err));
    assert_true(total == lit_value(POSITIONS - 1) + lit_value(POSITIONS - 1 - PIXELS));
    assert_ok(steps->accumulate(device, &spectra, offsets, &probe, &sums, &err));
    assert_ok(steps->image(device, &sums, (sb_readout){.scale = 1}, image, &err));
    device->memory->release(device, &spectra.planes);
    device->memory->release(device, &sums.values);
    test_free(offsets);
}

static void check_far_spectra(sb_device *device, const sb_store *store)
{
    static float near[POSITIONS], far[POSITIONS];
    const size_t plane_bytes = device->image->plane_bytes(device, (int[]){ROWS, SIDE});
    const size_t planes = ((size_t)1 << 32) / plane_bytes + 2;
    if (device->memory->largest_bytes(device) < planes * plane_bytes) {
        print_message("  no buffer here reaches 4 GiB\n");
        return;
    }
    image_from_last_plane(device, store, 1, near);
    image_from_last_plane(device, store, planes, far);
    assert_true(fabsf(near[POSITIONS - 1]) > 1);
    assert_memory_equal(near, far, sizeof near);
}

static int devices_checked;

static void check_large(sb_device *device)
{
    static uint32_t kept[PIXELS];
    static sb_word pattern_sums[PIXELS], frame_sums[POSITIONS], got[PIXELS];
    static uint64_t markers[PIXELS], wanted[PIXELS];
    static int8_t signs[POSITIONS];
    if (!sb_gpu_traits_of(device)->real && !getenv("SIDEBAND_TEST_LARGE")) {
        print_message("  skipped: it is no GPU, and SIDEBAND_TEST_LARGE is not set\n");
        return;
    }
    devices_checked++;
    for (uint32_t i = 0; i < PIXELS; i++)
        kept[i] = i;
    sb_error err;
    sb_store *store = NULL;
    sb_frames frames = {.count = POSITIONS, .size = {SIDE, SIDE}, .type = SB_UINT8, .read = read_frames};
    sb_load_job job = {.frames = &frames,
                       .scan = {ROWS, SIDE},
                       .kept = kept,
                       .kept_count = PIXELS,
                       .repair = SB_BAD_PIXELS_NONE,
                       .room_bytes = device->memory->room_bytes(device),
                       .stage = "",
                       .pattern_sums = pattern_sums,
                       .frame_sums = frame_sums,
                       .markers = markers};
    assert_ok(sb_store_load(device, &job, &store, &err));
    memset(wanted, 0, sizeof wanted);
    for (size_t i = 0; i < POSITIONS; i++) {
        assert_int_equal(frame_sums[i].whole, lit_value(i));
        wanted[lit_pixel(i)] += lit_value(i);
    }
    assert_memory_equal(pattern_sums, wanted, sizeof wanted);
    assert_ok(device->counts->sum_positions(device, store, memset(signs, 1, POSITIONS), kept, PIXELS, got, &err));
    assert_memory_equal(got, wanted, sizeof wanted);
    check_far_spectra(device, store);
    device->counts->release(device, store);
}

static void offsets_do_not_wrap(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_large);
    if (!devices_checked)
        skip();
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(offsets_do_not_wrap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
