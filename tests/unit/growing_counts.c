/* Counts that are filled as their frames arrive: beside plain loops meanwhile, and beside a whole load at the end. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "counts/counts.h"
#include "device/image_steps.h"
#include "support/devices.h"
#include "support/fake_scan.h"

/* Four blocks and a short one, none of which ends with a row. */
enum { ROWS = 113, COLUMNS = 37, POSITIONS = ROWS * COLUMNS, PIXELS = 7 * 11, PIXEL = 40, STRIP_ROWS = 5 };
static const int SCAN[2] = {ROWS, COLUMNS}, DETECTOR[2] = {7, 11};
static const sb_load_plan PLAN = {.repair = SB_BAD_PIXELS_NONE};
static const sb_drift DRIFT = {.along_rows_px = {0.8, 0}, .along_columns_px = {0, -1.4}};

static fake_scan *scan;

static double value_at(size_t position, size_t pixel)
{
    return (double)fake_scan_get(scan, position * PIXELS + pixel);
}

/* The values are multiples of 1/8, so that sums of floats are exact too. */
static void expect_sums(sb_counts *counts, size_t loaded)
{
    sb_error err;
    static sb_word image[POSITIONS];
    uint8_t detector[PIXELS], region[POSITIONS];
    double pattern[PIXELS], all[PIXELS] = {0}, inside[PIXELS] = {0}, region_size = 0;
    for (size_t pixel = 0; pixel < PIXELS; pixel++)
        detector[pixel] = pixel % 5 != 0;
    for (size_t position = 0; position < POSITIONS; position++)
        region_size += region[position] = position % 3 == 0;
    assert_ok(sb_counts_drag_detector(counts, detector, image, &err));
    assert_ok(sb_counts_drag_region(counts, region, pattern, &err));
    const sb_count_totals *totals = sb_counts_totals(counts);
    for (size_t position = 0; position < POSITIONS; position++) {
        double total = 0, masked = 0;
        for (size_t pixel = 0; position < loaded && pixel < PIXELS; pixel++) {
            const double value = value_at(position, pixel);
            total += value;
            masked += detector[pixel] * value;
            all[pixel] += value;
            inside[pixel] += region[position] * value;
        }
        assert_true(totals->frame_sums[position] == total);
        assert_true((sb_type_is_float(scan->frames.type) ? image[position].real : (double)image[position].whole) ==
                    masked);
    }
    for (size_t pixel = 0; pixel < PIXELS; pixel++) {
        assert_true(pattern[pixel] == inside[pixel] / region_size);
        assert_true(totals->mean_pattern[pixel] == (loaded ? all[pixel] / (double)loaded : 0));
    }
}

/* One pixel's spectrum over the strip that ends with row `end_row`, and then the pattern of its last position. */
static size_t read_strip(sb_counts *counts, int end_row, float *out, double *total)
{
    sb_error err;
    sb_device *device = sb_counts_device(counts);
    const sb_store *store = NULL;
    const uint32_t pixel = PIXEL, position = (uint32_t)end_row * COLUMNS - 1;
    size_t ready = 0;
    sb_spectra spectra = {.scan = {STRIP_ROWS, COLUMNS}, .count = 1};
    const sb_region strip = {.first = {end_row - STRIP_ROWS, 0}, .size = {STRIP_ROWS, COLUMNS}};
    const size_t bytes = device->image->plane_bytes(device, spectra.scan);
    assert_true(bytes < POSITIONS * sizeof *out);
    assert_ok(device->memory->allocate(device, bytes, "a spectrum", &spectra.planes, &err));
    assert_ok(sb_counts_hold(counts, &pixel, 1, 1, &store, &ready, &err));
    assert_ok(device->image->spectra(device, store, strip, (sb_plane_list){.pixels = &pixel, .count = 1}, &spectra, 0,
                                     total, &err));
    assert_ok(device->memory->download(device, &spectra.planes, 0, out + 1, bytes, &err));
    assert_ok(sb_counts_patterns(counts, &position, 1, &pixel, 1, &spectra.planes, &err));
    assert_ok(device->memory->download(device, &spectra.planes, 0, out, sizeof *out, &err));
    device->memory->release(device, &spectra.planes);
    return bytes + sizeof *out;
}

static void expect_strip(sb_counts *counts, sb_counts *whole, int end_row, bool plain)
{
    static float got[POSITIONS], wanted[POSITIONS];
    double total = 0, whole_total = 0, sum = 0;
    const size_t bytes = read_strip(counts, end_row, got, &total), end = (size_t)end_row * COLUMNS;
    read_strip(whole, end_row, wanted, &whole_total);
    assert_memory_equal(got, wanted, bytes);
    for (size_t position = end - (size_t)STRIP_ROWS * COLUMNS; position < end; position++)
        sum += value_at(position, PIXEL);
    assert_true(total == whole_total && total > 0);
    assert_true(!plain || (got[0] == value_at(end - 1, PIXEL) && fabs(total - sum) < 1e-6 * sum));
}

static void check_growth(sb_device *device)
{
    sb_error err;
    sb_counts *whole = NULL, *whole_view = NULL, *counts = NULL, *view = NULL;
    assert_ok(sb_counts_load(device, &scan->reader, &PLAN, &whole, &err));
    assert_ok(sb_counts_descan(whole, &DRIFT, NULL, NULL, &whole_view, &err));
    scan->frames_read = 0;
    assert_ok(sb_counts_begin(device, &scan->frames, SCAN, &PLAN, &counts, &err));
    assert_ok(sb_counts_descan(counts, &DRIFT, NULL, NULL, &view, &err));
    const size_t arrived[] = {COLUMNS, 1030, 1031, 3100, 4096, POSITIONS, POSITIONS};
    const size_t loaded[] = {0, 1024, 1024, 3072, 4096, POSITIONS, POSITIONS};
    for (size_t i = 0; i < SB_COUNT(arrived); i++) {
        assert_ok(sb_counts_append(counts, arrived[i], &err));
        assert_int_equal(sb_counts_loaded(view), loaded[i]);
        assert_true(scan->frames.packing != SB_PACKING_NONE ||
                    scan->frames_read == loaded[i]); /* a GPU may reread chunks */
        expect_sums(counts, loaded[i]);
        if (loaded[i]) {
            expect_strip(counts, whole, (int)(loaded[i] / COLUMNS), true);
            expect_strip(view, whole_view, (int)(loaded[i] / COLUMNS), false);
        }
    }
    sb_counts_release(view);
    sb_counts_release(counts);
    sb_counts_release(whole_view);
    sb_counts_release(whole);
}

/* on_every_device() checks that nothing is left allocated. */
static void check_unfinished(sb_device *device)
{
    sb_error err;
    for (int damaged = 0; damaged < 2; damaged++) {
        sb_counts *counts = NULL;
        assert_ok(sb_counts_begin(device, &scan->frames, SCAN, &PLAN, &counts, &err));
        assert_ok(sb_counts_append(counts, 2047, &err));
        if (damaged) {
            assert_int_equal(sb_counts_append(counts, 2048, &err), SB_BAD_INPUT);
            assert_string_equal(err.message, "frame 1500 is damaged");
        }
        sb_counts_release(counts);
    }
}

/* The counts rise along the scan, so that the store outgrows its first estimates. */
static void with_scan(sb_type type, sb_packing packing, size_t spoiled_frame, void (*test)(sb_device *))
{
    uint64_t seed = 1;
    scan = fake_scan_create(SCAN, DETECTOR, type, packing);
    scan->spoiled_frame = spoiled_frame;
    for (size_t i = 0; i < (size_t)POSITIONS * PIXELS; i++)
        fake_scan_set(scan, i, (double)(sb_random(&seed) % (4 + i / PIXELS / 8)) / (sb_type_is_float(type) ? 8 : 1));
    on_every_device(test);
    scan->reader.close(&scan->reader);
}

static void the_rows_so_far_equal_those_of_a_whole_load(void **state)
{
    with_scan(SB_UINT16, SB_PACKING_BITSHUFFLE_LZ4, SIZE_MAX, check_growth);
    with_scan(SB_FLOAT32, SB_PACKING_NONE, SIZE_MAX, check_growth);
}

static void an_unfinished_or_damaged_scan_is_released_whole(void **state)
{
    with_scan(SB_UINT16, SB_PACKING_BITSHUFFLE_LZ4, 1500, check_unfinished);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rows_so_far_equal_those_of_a_whole_load),
        cmocka_unit_test(an_unfinished_or_damaged_scan_is_released_whole),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
