/* Sizes at which a GPU's steps change their way of working: the fused loss's sides, full slices of a plain sum, wide
 * records, and lists with no pixel in the aperture. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "counts/counts.h"
#include "device/cpu/cpu.h"
#include "device/gpu/kernels/layout.h"
#include "device/image_steps.h"
#include "support/devices.h"
#include "support/fake_scan.h"

enum { PIXELS = 3 };

static const uint32_t ALL_PIXELS[PIXELS] = {0, 1, 2};
static const sb_offset OFFSETS[PIXELS] = {{-1.1F, 0.2F}, {-0.1F, -0.8F}, {0.9F, 1.2F}};

typedef struct {
    sb_counts *counts;
    const sb_store *store;
} held_scan;

static held_scan hold(sb_device *device, fake_scan *scan)
{
    sb_error err;
    held_scan held = {0};
    size_t ready = 0;
    assert_ok(sb_counts_load(device, &scan->reader, &(sb_load_plan){.repair = SB_BAD_PIXELS_NONE}, &held.counts, &err));
    assert_ok(sb_counts_hold(held.counts, ALL_PIXELS, PIXELS, PIXELS, &held.store, &ready, &err));
    assert_int_equal(ready, PIXELS);
    return held;
}

static fake_scan *random_counts(const int size[2])
{
    uint64_t seed = 1;
    fake_scan *scan = fake_scan_create(size, (int[]){1, PIXELS}, SB_UINT16, SB_PACKING_NONE);
    for (size_t i = 0; i < sb_area(size) * PIXELS; i++)
        fake_scan_set(scan, i, (long double)(sb_random(&seed) % 20));
    return scan;
}

static sb_spectra spectra_of(sb_device *device, fake_scan *scan, const int size[2])
{
    sb_error err;
    const held_scan held = hold(device, scan);
    sb_spectra spectra = {.scan = {size[0], size[1]}, .count = PIXELS};
    double totals[PIXELS];
    assert_ok(device->memory->allocate(device, PIXELS * device->image->plane_bytes(device, size), "the spectra",
                                       &spectra.planes, &err));
    assert_ok(device->image->spectra(device, held.store, (sb_region){.size = {size[0], size[1]}},
                                     (sb_plane_list){.pixels = ALL_PIXELS, .count = PIXELS}, &spectra, 0, totals,
                                     &err));
    sb_counts_release(held.counts);
    return spectra;
}

/* Its sidebands reach the Nyquist lines. */
static sb_probe probe_for(const int size[2])
{
    return (sb_probe){.to_scan = {{0.4F, 0.1F}, {-0.1F, 0.4F}},
                      .radius_px = 2.425F,
                      .frequency_step = {1.9F / (float)size[0], 1.7F / (float)size[1]},
                      .lens_turns = {0.8F, 0.1F, 0.6F},
                      .degree = 2};
}

/* Returns each position's sum of angles, and then parts of the sum of their squares. */
static float *loss_moments(sb_device *device, fake_scan *scan, const int size[2])
{
    sb_error err;
    sb_buffer moments;
    const sb_probe probe = probe_for(size);
    sb_spectra spectra = spectra_of(device, scan, size);
    float *got = malloc(2 * sb_area(size) * sizeof *got);
    assert_ok(device->memory->allocate(device, 2 * sb_area(size) * sizeof *got, "the moments", &moments, &err));
    assert_ok(
        device->image->phase_moments(device, &spectra, OFFSETS, &probe, 10 * (float)sb_area(size), &moments, &err));
    assert_ok(device->memory->download(device, &moments, 0, got, moments.bytes, &err));
    device->memory->release(device, &moments);
    device->memory->release(device, &spectra.planes);
    return got;
}

/* images.c holds the CPU, and the sides of 64 and 128, to double precision. */
static void check_long_sides(sb_device *device)
{
    static const int SIZES[][2] = {{256, 1024}, {512, 256}, {1024, 512}};
    sb_error err;
    sb_host host;
    sb_device *cpu = NULL;
    sb_host_init(&host, 1, 0);
    assert_ok(sb_cpu_open(&host, sb_cpu_best_level(), &cpu, &err));
    for (size_t i = 0; i < SB_COUNT(SIZES); i++) {
        const size_t area = sb_area(SIZES[i]);
        fake_scan *scan = random_counts(SIZES[i]);
        float *wanted = loss_moments(cpu, scan, SIZES[i]), *got = loss_moments(device, scan, SIZES[i]);
        double errors = 0, power = 0, got_squares = 0, wanted_squares = 0;
        for (size_t at = 0; at < area; at++) {
            errors += pow(got[at] - wanted[at], 2);
            power += pow(wanted[at], 2);
            got_squares += got[area + at];
            wanted_squares += wanted[area + at];
        }
        const double angles_error = sqrt(errors / power), squares_error = fabs(got_squares / wanted_squares - 1);
        if (!(angles_error < 1e-4 && squares_error < 1e-4)) /* the bound of images.c */
            fail_msg("%d x %d: off by %.1e and %.1e", SIZES[i][0], SIZES[i][1], angles_error, squares_error);
        free(wanted), free(got);
        scan->reader.close(&scan->reader);
    }
    cpu->memory->close(cpu);
    sb_host_finish(&host);
}

static void the_fused_loss_serves_its_longest_sides(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_long_sides);
}

/* One pixel fills the widest record that is added as planes, one has patches, and one is wider. Each is listed so
 * often that slices are full, and the sums of the first fill all of their planes. */
static void check_full_slices(sb_device *device)
{
    enum { POSITIONS = SB_RUN + 45 };
    static sb_word got[POSITIONS];
    sb_error err;
    uint64_t seed = 2;
    fake_scan *scan = fake_scan_create((int[]){1, POSITIONS}, (int[]){1, PIXELS}, SB_UINT32, SB_PACKING_NONE);
    for (size_t i = 0; i < POSITIONS; i++) {
        fake_scan_set(scan, i * PIXELS, i % 7 ? 65535 : 0);
        fake_scan_set(scan, i * PIXELS + 1, (long double)(100 + sb_random(&seed) % (i % 29 ? 4 : 60)));
        fake_scan_set(scan, i * PIXELS + 2, (long double)(sb_random(&seed) % (1U << (i % 31 ? 27 : 30))));
    }
    const held_scan held = hold(device, scan);
    const size_t each = (sb_gpu_split_count(device, SB_CELL, SIZE_MAX) << SB_SLICE_BITS) / PIXELS + 1;
    uint32_t *listed = malloc(PIXELS * each * sizeof *listed);
    for (size_t i = 0; i < PIXELS * each; i++)
        listed[i] = (uint32_t)(i / each);
    sb_buffer sums;
    assert_ok(device->memory->allocate(device, sizeof got, "the sums", &sums, &err));
    assert_ok(
        device->counts->sum_pixels(device, held.store, (sb_pixel_sum){.pixels = listed, .count = 0}, &sums, &err));
    assert_ok(device->counts->sum_pixels(device, held.store, (sb_pixel_sum){.pixels = listed, .count = PIXELS * each},
                                         &sums, &err));
    assert_ok(device->memory->download(device, &sums, 0, got, sizeof got, &err));
    for (size_t i = 0; i < POSITIONS; i++) {
        uint64_t wanted = 0;
        for (size_t pixel = 0; pixel < PIXELS; pixel++)
            wanted += each * (uint64_t)fake_scan_get(scan, i * PIXELS + pixel);
        assert_int_equal(got[i].whole, wanted);
    }
    free(listed);
    device->memory->release(device, &sums);
    sb_counts_release(held.counts);
    scan->reader.close(&scan->reader);
}

static void full_slices_and_wide_records_sum_exactly(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_full_slices);
}

static void check_empty_lists(sb_device *device)
{
    static const sb_offset OUTSIDE[PIXELS] = {{9, 0}, {9, 1}, {-40, 2}};
    static const int SIZE[2] = {5, 6};
    float spectrum[2 * 10 * 12];
    sb_error err;
    const sb_probe probe = probe_for(SIZE);
    fake_scan *scan = random_counts(SIZE);
    sb_spectra spectra = spectra_of(device, scan, SIZE);
    sb_sums sums = {.kind = SB_SUM_PHASE, .scan = {SIZE[0], SIZE[1]}, .upsample = 2, .reach = 9};
    assert_ok(
        device->memory->allocate(device, device->image->sums_bytes(device, &sums), "the sums", &sums.values, &err));
    for (spectra.count = 0; spectra.count <= PIXELS; spectra.count += PIXELS) {
        assert_ok(device->image->accumulate(device, &spectra, OUTSIDE, &probe, &sums, &err));
        assert_ok(device->image->solve(device, OUTSIDE, spectra.count, &probe, 0.1F, &sums, &err));
        assert_ok(device->image->unfold(device, &sums, 0, spectrum, &err));
        for (size_t i = 0; i < SB_COUNT(spectrum); i++)
            assert_true(spectrum[i] == 0);
    }
    device->memory->release(device, &sums.values);
    device->memory->release(device, &spectra.planes);
    scan->reader.close(&scan->reader);
}

static void no_pixel_in_the_aperture_gives_zeros(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_empty_lists);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fused_loss_serves_its_longest_sides),
        cmocka_unit_test(full_slices_and_wide_records_sum_exactly),
        cmocka_unit_test(no_pixel_in_the_aperture_gives_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
