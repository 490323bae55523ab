/* The resident scan beside plain loops over the dense array: every type, repair and sum, on every device. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/random.h"
#include "counts/counts.h"
#include "device/cpu/repair.h"
#include "support/devices.h"
#include "support/fake_scan.h"

/* Two blocks of positions, the second one short; two pieces and nine strips of pixels, and a tail of one. */
static const int SCAN[2] = {29, 37}, DETECTOR[2] = {23, 23};
enum { POSITIONS = 29 * 37, PIXELS = 23 * 23 };

/* Floats are multiples of 1/8 and small, so that every sum of them is exact too. */
typedef struct {
    sb_type type;
    sb_packing packing;
    sb_bad_pixels repair;
    double largest, unit; /* values are multiples of `unit` up to this many; a negative unit gives both signs */
} recipe;

typedef struct {
    recipe how;
    fake_scan *scan;
    uint8_t bad[PIXELS];
    uint64_t markers[PIXELS];
    double repaired[POSITIONS][PIXELS];
} fixture;

/* Pixels differ in their statistics, so that every kind of group occurs, with and without patches. */
static double draw(size_t pixel, double largest, uint64_t *seed)
{
    const double u = sb_random_unit(seed), v = sb_random_unit(seed), scale = exp2((double)(pixel / 8 % 9));
    switch (pixel % 8) {
    case 0:
        return pixel / 8 % 4 < 3 ? (double)(pixel / 8 % 4) : (u < 0.155) * floor(2 + 2 * v);
    case 1:
        return u < 0.002 * scale ? floor(v * scale) : 0;
    case 2:
        return floor(-log(1 - u) * scale / 64);
    case 3:
        return floor(20 + (u + v) * scale);
    case 4:
        return u < 0.01 ? floor(v * 256) : floor(v * scale);
    case 5:
        return floor(250 + u * scale);
    case 6:
        return u < 0.001 ? floor(v * largest) : floor(u * 1.3);
    default:
        return floor(u * largest / scale);
    }
}

static bool is_marker(const fixture *f, size_t index)
{
    const long double value = fake_scan_get(f->scan, index);
    return !isfinite(value) || value == fake_scan_marker(f->scan);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_around(const fixture *f, size_t position, int pixel)
{
    double good[PIXELS];
    size_t count = 0;
    for (int reach = 1; reach <= SB_REPAIR_REACH && !count; reach++)
        for (int y = SB_MAX(pixel / 23 - reach, 0); y <= SB_MIN(pixel / 23 + reach, 22); y++)
            for (int x = SB_MAX(pixel % 23 - reach, 0); x <= SB_MIN(pixel % 23 + reach, 22); x++)
                if (!f->bad[y * 23 + x] && !is_marker(f, position * PIXELS + y * 23 + x))
                    good[count++] = (double)fake_scan_get(f->scan, position * PIXELS + y * 23 + x);
    qsort(good, count, sizeof *good, ascending);
    return count ? good[(count - 1) / 2] : 0;
}

static fixture *make_fixture(recipe how)
{
    uint64_t seed = 7 + how.type;
    fixture *f = calloc(1, sizeof *f);
    f->how = how;
    f->scan = fake_scan_create(SCAN, DETECTOR, how.type, how.packing);
    for (int pixel = 0; pixel < PIXELS; pixel++) /* two corners, a lone pixel and a cluster */
        f->bad[pixel] =
            pixel == 0 || pixel == PIXELS - 1 || pixel == 100 || (pixel / 23 / 3 == 5 && pixel % 23 / 3 == 2);
    const bool with_markers =
        how.repair != SB_BAD_PIXELS_NONE || (sb_type_bytes(how.type) < 8 && how.type != SB_FLOAT32);
    for (size_t i = 0; i < (size_t)POSITIONS * PIXELS; i++) {
        const double sign = how.unit < 0 && i % PIXELS > 200 && sb_random(&seed) % 3 == 0 ? -1 : 1;
        fake_scan_set(f->scan, i, sign * fabs(how.unit) * fmin(draw(i % PIXELS, how.largest, &seed), how.largest));
        const bool blank = i / PIXELS == 500 || (i / PIXELS == 501 && i % PIXELS > 0x20);
        if (with_markers && (blank || i % PIXELS == 101 || sb_random(&seed) % 3000 == 0))
            fake_scan_set(f->scan, i, sb_type_is_float(how.type) && i % 2 ? -INFINITY : fake_scan_marker(f->scan));
    }
    for (size_t position = 0, i = 0; position < POSITIONS; position++) {
        for (int pixel = 0; pixel < PIXELS; pixel++, i++) {
            const bool marker = is_marker(f, i), faulty = how.repair != SB_BAD_PIXELS_NONE && (marker || f->bad[pixel]);
            f->markers[pixel] += marker;
            f->repaired[position][pixel] = !faulty                              ? (double)fake_scan_get(f->scan, i)
                                           : how.repair == SB_BAD_PIXELS_MEDIAN ? median_around(f, position, pixel)
                                                                                : 0;
        }
    }
    return f;
}

static fixture *current;

static void with_fixture(recipe how, void (*test)(sb_device *))
{
    current = make_fixture(how);
    on_every_device(test);
    current->scan->reader.close(&current->scan->reader);
    free(current);
}

static sb_counts *load(sb_device *device, const uint8_t *keep)
{
    sb_error err;
    sb_counts *counts = NULL;
    const sb_load_plan plan = {.keep = keep, .bad = current->bad, .repair = current->how.repair};
    assert_ok(sb_counts_load(device, &current->scan->reader, &plan, &counts, &err));
    return counts;
}

static void expect_within(double got, double wanted, double tolerance)
{
    if (!(fabs(got - wanted) <= tolerance))
        fail_msg("%.17g, but wanted %.17g", got, wanted);
}

static void random_mask(uint8_t *mask, size_t count, double share, uint64_t *seed)
{
    for (size_t i = 0; i < count; i++)
        mask[i] = sb_random_unit(seed) < share ? 1 + sb_random(seed) % 255 : 0;
}

/* Compares all three moments with those of `values`, to `tolerance` for each count. */
static void expect_moments_by(__typeof__(sb_counts_moments) *call, sb_counts *counts, double (*values)[PIXELS],
                              const uint8_t *mask, double tolerance)
{
    sb_error err;
    static double got[3][POSITIONS];
    assert_ok(call(counts, mask, got[0], got[1], got[2], &err));
    for (size_t position = 0; position < POSITIONS; position++) {
        double wanted[3] = {0};
        for (int row = 0, pixel = 0; row < 23; row++) {
            for (int column = 0; column < 23; column++, pixel++) {
                const double value = mask[pixel] ? values[position][pixel] : 0;
                wanted[0] += value;
                wanted[1] += value * row;
                wanted[2] += value * column;
            }
        }
        for (int i = 0; i < 3; i++)
            expect_within(got[i][position], wanted[i], tolerance * fabs(wanted[i]));
    }
}

static void expect_moments(sb_counts *counts, double (*values)[PIXELS], const uint8_t *mask, double tolerance)
{
    expect_moments_by(sb_counts_moments, counts, values, mask, tolerance);
}

static void expect_detector_sum(sb_counts *counts, const uint8_t *mask)
{
    sb_error err;
    sb_word got[POSITIONS];
    assert_ok(sb_counts_drag_detector(counts, mask, got, &err));
    for (size_t position = 0; position < POSITIONS; position++) {
        double wanted = 0;
        for (int pixel = 0; pixel < PIXELS; pixel++)
            wanted += mask[pixel] ? current->repaired[position][pixel] : 0;
        const bool real = sb_type_is_float(current->how.type);
        expect_within(real ? got[position].real : (double)(int64_t)got[position].whole, wanted, 0);
    }
}

static void expect_mean_pattern(sb_counts *counts, double (*values)[PIXELS], const uint8_t *mask, double tolerance)
{
    sb_error err;
    double got[PIXELS], wanted[PIXELS] = {0}, inside = 0;
    assert_ok((mask ? sb_counts_drag_region : sb_counts_mean_pattern)(counts, mask, got, &err));
    for (size_t position = 0; position < POSITIONS; position++) {
        inside += !mask || mask[position];
        for (int pixel = 0; (!mask || mask[position]) && pixel < PIXELS; pixel++)
            wanted[pixel] += values[position][pixel];
    }
    for (int pixel = 0; pixel < PIXELS; pixel++)
        expect_within(got[pixel], wanted[pixel] / inside, tolerance * fabs(wanted[pixel] / inside));
}

/* A scattered list with a repeat, a run across the blocks' border that fills more than a tile, and a lone position. The
 * pixels are those of the mask, and the first and the last change places. */
static void expect_patterns(sb_counts *counts, double (*values)[PIXELS], const uint8_t *mask, double tolerance)
{
    enum { RUN = 150 };
    sb_error err;
    sb_device *device = sb_counts_device(counts);
    static float got[RUN * PIXELS];
    uint32_t scattered[] = {POSITIONS - 1, 500, 3, 1024, 3, 0}, run[RUN], lone = 1023, pixels[PIXELS] = {0};
    size_t listed = 0;
    for (uint32_t i = 0; i < RUN; i++)
        run[i] = 900 + i;
    for (uint32_t pixel = 0; pixel < PIXELS; pixel++)
        if (!mask || mask[pixel])
            pixels[listed++] = pixel;
    const uint32_t first = pixels[0];
    pixels[0] = pixels[listed - 1];
    pixels[listed - 1] = first;
    const uint32_t *lists[] = {scattered, run, &lone};
    const size_t lengths[] = {SB_COUNT(scattered), RUN, 1};
    for (size_t list = 0; list < SB_COUNT(lists); list++) {
        sb_buffer buffer;
        assert_ok(device->memory->allocate(device, lengths[list] * listed * sizeof *got, "patterns", &buffer, &err));
        assert_ok(sb_counts_patterns(counts, lists[list], lengths[list], pixels, listed, &buffer, &err));
        assert_ok(device->memory->download(device, &buffer, 0, got, buffer.bytes, &err));
        assert_int_equal(sb_counts_patterns(counts, &(uint32_t){POSITIONS}, 1, pixels, listed, &buffer, &err),
                         SB_BAD_OPTION);
        device->memory->release(device, &buffer);
        for (size_t i = 0; i < lengths[list] * listed; i++)
            expect_within(got[i], (float)values[lists[list][i / listed]][pixels[i % listed]], tolerance);
    }
}

static void check_round_trip(sb_device *device)
{
    sb_error err;
    uint64_t seed = 1;
    uint8_t pixels[PIXELS], positions[POSITIONS];
    sb_counts *counts = load(device, NULL);
    const sb_count_totals *totals = sb_counts_totals(counts);
    assert_memory_equal(totals->markers, current->markers, sizeof current->markers);
    for (size_t position = 0; position < POSITIONS; position++) {
        double sum = 0, pattern[PIXELS];
        for (int pixel = 0; pixel < PIXELS; pixel++)
            sum += current->repaired[position][pixel];
        expect_within(totals->frame_sums[position], sum, 0);
        if (position % 250 > 1 && position != POSITIONS - 1)
            continue;
        assert_ok(sb_counts_pattern(counts, position, pattern, &err));
        for (int pixel = 0; pixel < PIXELS; pixel++)
            expect_within(pattern[pixel], current->repaired[position][pixel], 0);
    }
    expect_mean_pattern(counts, current->repaired, NULL, 0);
    random_mask(positions, POSITIONS, 0.3, &seed);
    expect_mean_pattern(counts, current->repaired, positions, 0);
    expect_moments(counts, current->repaired, memset(pixels, 1, PIXELS), 0);
    random_mask(pixels, PIXELS, 0.45, &seed);
    expect_detector_sum(counts, pixels);
    expect_patterns(counts, current->repaired, NULL, 0);
    sb_counts_release(counts);

    counts = load(device, pixels);
    expect_patterns(counts, current->repaired, pixels, 0);
    assert_false(sb_counts_keeps(counts, NULL));
    expect_mean_pattern(counts, current->repaired, NULL, 0);
    expect_moments(counts, current->repaired, pixels, 0);
    assert_int_equal(sb_counts_moments(counts, NULL, NULL, NULL, NULL, &err), SB_BAD_OPTION);
    sb_counts_release(counts);
}

static void every_type_comes_back_exactly(void **state)
{
    const sb_packing shuffled = SB_PACKING_BITSHUFFLE_LZ4, plain = SB_PACKING_NONE;
    const recipe recipes[] = {
        {SB_UINT8, plain, SB_BAD_PIXELS_MEDIAN, 254, 1},         {SB_UINT16, shuffled, SB_BAD_PIXELS_MEDIAN, 65534, 1},
        {SB_UINT16, SB_PACKING_LZ4, SB_BAD_PIXELS_ZERO, 900, 1}, {SB_UINT32, shuffled, SB_BAD_PIXELS_NONE, 1e6, 1},
        {SB_UINT64, plain, SB_BAD_PIXELS_MEDIAN, 1e11, 1},       {SB_INT8, shuffled, SB_BAD_PIXELS_NONE, 126, -1},
        {SB_INT16, plain, SB_BAD_PIXELS_MEDIAN, 32000, -1},      {SB_INT32, plain, SB_BAD_PIXELS_MEDIAN, 2e9, -1},
        {SB_INT64, shuffled, SB_BAD_PIXELS_MEDIAN, 1e11, -1},    {SB_INT64, plain, SB_BAD_PIXELS_MEDIAN, 1e5, 1},
        {SB_FLOAT32, plain, SB_BAD_PIXELS_MEDIAN, 1e4, -0.125},  {SB_FLOAT32, plain, SB_BAD_PIXELS_MEDIAN, 1e4, 1},
        {SB_FLOAT64, plain, SB_BAD_PIXELS_MEDIAN, 1e4, -0.125},
    };
    for (size_t i = 0; i < SB_COUNT(recipes); i++)
        with_fixture(recipes[i], check_round_trip);
}

/* Mostly a few items flip, as in a drag; now and then the mask is new, sparse or nearly full. */
static void edit(uint8_t *mask, size_t count, int step, uint64_t *seed)
{
    if (step % 4 == 0)
        random_mask(mask, count, (double[]){0.4, 0.95, 0.02, 1}[step / 4 % 4], seed);
    for (int flips = step % 4 * 5; flips; flips--) {
        uint8_t *item = &mask[sb_random(seed) % count];
        *item = !*item;
    }
}

static void check_edits(sb_device *device)
{
    uint64_t seed = 2;
    uint8_t pixels[PIXELS], positions[POSITIONS];
    sb_counts *counts = load(device, NULL);
    for (int step = 0; step < 16; step++) {
        edit(pixels, PIXELS, step, &seed);
        if (step % 8 < 6)
            expect_detector_sum(counts, pixels);
        else
            expect_moments_by(sb_counts_drag_moments, counts, current->repaired, pixels, 0);
        edit(positions, POSITIONS, step, &seed);
        expect_mean_pattern(counts, current->repaired, positions, 0);
    }
    sb_error err;
    double pattern[PIXELS];
    expect_detector_sum(counts, memset(pixels, 0, PIXELS));
    assert_int_equal(sb_counts_mean_pattern(counts, memset(positions, 0, POSITIONS), pattern, &err), SB_BAD_OPTION);
    sb_counts_release(counts);
}

static void any_edits_equal_the_full_sum(void **state)
{
    with_fixture((recipe){SB_UINT32, SB_PACKING_NONE, SB_BAD_PIXELS_NONE, 70000, 1}, check_edits);
    with_fixture((recipe){SB_INT16, SB_PACKING_NONE, SB_BAD_PIXELS_ZERO, 3000, -1}, check_edits);
    with_fixture((recipe){SB_FLOAT32, SB_PACKING_NONE, SB_BAD_PIXELS_ZERO, 3000, -0.125}, check_edits);
}

/* Float64 noise fills all its bits, so every step rounds. One value dwarfs the others, and one position is dark but for
 * two pixels. */
enum { HUGE_POSITION = 14 * 37 + 20, HUGE_PIXEL = 11 * 23 + 13, DARK_POSITION = 7 };

static void add_noise(void)
{
    uint64_t seed = 6;
    for (size_t i = 0; i < (size_t)POSITIONS * PIXELS; i++) {
        const bool dark = i / PIXELS == DARK_POSITION && i % PIXELS != HUGE_PIXEL && i % PIXELS != HUGE_PIXEL + 1;
        const bool huge = i == (size_t)HUGE_POSITION * PIXELS + HUGE_PIXEL;
        fake_scan_set(current->scan, i, huge ? 1e30 : dark ? 0 : 1 + 100 * sb_random_unit(&seed));
        const bool bad = current->bad[i % PIXELS];
        current->repaired[i / PIXELS][i % PIXELS] = bad ? 0 : (double)fake_scan_get(current->scan, i);
    }
}

static void check_noisy_drags(sb_device *device)
{
    const double tolerance = 1e-12;
    uint8_t pixels[PIXELS], positions[POSITIONS];
    add_noise();
    sb_counts *counts = load(device, NULL);
    current->scan->frames_read = 0;
    for (int step = 0; step < 24; step++) { /* the huge value joins and leaves */
        const double column = 2 + step;
        sb_shape_mask(&(sb_shape){SB_SHAPE_DISK, {11, column}, .radius = 6}, DETECTOR, pixels);
        expect_moments_by(sb_counts_drag_moments, counts, current->repaired, pixels, tolerance);
        sb_shape_mask(&(sb_shape){SB_SHAPE_DISK, {14, column + 8}, .radius = 7}, SCAN, positions);
        expect_mean_pattern(counts, current->repaired, positions, tolerance);
        for (size_t i = 0; step == 20 && i < (size_t)POSITIONS * PIXELS; i++) /* what was loaded still holds */
            fake_scan_set(current->scan, i, 5);
    }
    assert_true((current->scan->frames_read > 0) == (device->kind == SB_DEVICE_CPU));
    sb_counts_release(counts);
}

static void noisy_drags_stay_accurate(void **state)
{
    with_fixture((recipe){SB_FLOAT64, SB_PACKING_NONE, SB_BAD_PIXELS_ZERO, 1, 1}, check_noisy_drags);
    with_fixture((recipe){SB_FLOAT32, SB_PACKING_NONE, SB_BAD_PIXELS_ZERO, 1, 1}, check_noisy_drags);
}

static const sb_drift DRIFT = {{2.6, -0.7}, {-1.3, 5.2}}, NO_DRIFT;

static double shifted_value(const sb_drift *drift, size_t position, int pixel)
{
    double at[2] = {floor(pixel / 23.0), pixel % 23}, value = 0;
    const double shares[2] = {floor((double)position / 37) / 28 - 0.5, (double)(position % 37) / 36 - 0.5};
    for (int axis = 0; axis < 2; axis++)
        at[axis] = fmin(
            fmax(at[axis] + drift->along_rows_px[axis] * shares[0] + drift->along_columns_px[axis] * shares[1], 0), 22);
    for (int y = (int)at[0]; y <= SB_MIN((int)at[0] + 1, 22); y++)
        for (int x = (int)at[1]; x <= SB_MIN((int)at[1] + 1, 22); x++)
            value += (1 - fabs(y - at[0])) * (1 - fabs(x - at[1])) * current->repaired[position][y * 23 + x];
    return value;
}

static void expect_descan(sb_counts *counts, const sb_drift *drift)
{
    static double wanted[POSITIONS][PIXELS];
    uint8_t blank[POSITIONS] = {[500] = 1, [1023] = 2}, pixels[PIXELS];
    for (int pixel = 0; pixel < PIXELS; pixel++) {
        double sum = 0;
        for (size_t position = 0; position < POSITIONS; position++)
            sum += wanted[position][pixel] = blank[position] ? 0 : shifted_value(drift, position, pixel);
        wanted[500][pixel] = wanted[1023][pixel] = sum / (POSITIONS - 2);
    }
    sb_error err;
    sb_counts *view = NULL;
    assert_ok(sb_counts_descan(counts, drift, blank, NULL, &view, &err));
    random_mask(pixels, PIXELS, 0.5, &(uint64_t){3});
    expect_moments(view, wanted, pixels, 1e-5); /* float32 weights, on coordinates of up to 23 */
    expect_mean_pattern(view, wanted, NULL, 1e-5);
    const double rounding = 1e-6 * current->how.largest; /* of a weight, times a neighbour's value */
    expect_patterns(view, wanted, pixels, rounding);
    expect_patterns(view, wanted, (uint8_t[PIXELS]){[7 * 23 + 9] = 1, [11 * 23 + 8] = 1}, rounding);
    sb_counts_release(view);
}

static void check_descan(sb_device *device)
{
    sb_counts *counts = load(device, NULL);
    expect_descan(counts, &DRIFT);
    expect_descan(counts, &NO_DRIFT);
    sb_counts_release(counts);
}

static void descan_shifts_bilinearly_and_fills_blanks(void **state)
{
    with_fixture((recipe){SB_UINT16, SB_PACKING_NONE, SB_BAD_PIXELS_MEDIAN, 900, 1}, check_descan);
}

static size_t little_room(sb_device *device)
{
    return (size_t)6 << 20;
}

static void check_windows(sb_device *device)
{
    const sb_memory_steps *real = device->memory;
    sb_memory_steps tight = *real;
    tight.room_bytes = little_room;
    device->memory = &tight;
    uint64_t seed = 4;
    uint8_t pixels[PIXELS], positions[POSITIONS];
    sb_counts *counts = load(device, NULL);
    current->scan->frames_read = 0;
    expect_moments(counts, current->repaired, memset(pixels, 1, PIXELS), 0);
    assert_true(current->scan->frames_read >= POSITIONS);
    random_mask(pixels, PIXELS, 0.4, &seed);
    expect_detector_sum(counts, pixels);
    random_mask(positions, POSITIONS, 0.4, &seed);
    expect_mean_pattern(counts, current->repaired, positions, 0);
    expect_patterns(counts, current->repaired, NULL, 0);
    expect_descan(counts, &DRIFT);
    sb_counts_release(counts);
    device->memory = real;
}

static void short_memory_gives_the_same_answers(void **state)
{
    with_fixture((recipe){SB_UINT32, SB_PACKING_NONE, SB_BAD_PIXELS_MEDIAN, 4e7, 1}, check_windows);
}

static void check_damage(sb_device *device)
{
    sb_error err;
    sb_counts *counts = NULL;
    current->scan->spoiled_frame = 1031;
    assert_int_equal(sb_counts_load(device, &current->scan->reader, &(sb_load_plan){0}, &counts, &err), SB_BAD_INPUT);
    assert_string_equal(err.message, "frame 1031 is damaged");
    assert_null(counts);
}

static void a_damaged_chunk_is_named(void **state)
{
    with_fixture((recipe){SB_UINT16, SB_PACKING_BITSHUFFLE_LZ4, SB_BAD_PIXELS_ZERO, 50, 1}, check_damage);
}

static void dense_frames_get_the_same_repair(void **state)
{
    sb_error err;
    sb_host host;
    sb_host_init(&host, 1, 0);
    fixture *f = make_fixture((recipe){SB_INT16, SB_PACKING_NONE, SB_BAD_PIXELS_MEDIAN, 3000, -1});
    assert_ok(sb_repair_frames(&host, &f->scan->reader.info, f->bad, f->how.repair, f->scan->values, POSITIONS, &err));
    for (size_t i = 0; i < (size_t)POSITIONS * PIXELS; i++)
        expect_within((double)fake_scan_get(f->scan, i), f->repaired[i / PIXELS][i % PIXELS], 0);
    f->scan->reader.close(&f->scan->reader);
    free(f);
    sb_host_finish(&host);
}

/* Of 1024 positions and 128 pixels of Poisson counts. */
static size_t stored_bytes(sb_device *device, sb_type type, double mean)
{
    sb_error err;
    uint64_t seed = 5;
    sb_counts *counts = NULL;
    fake_scan *scan = fake_scan_create((int[]){32, 32}, (int[]){8, 16}, type, SB_PACKING_NONE);
    for (size_t i = 0; i < scan->positions * scan->pixels; i++) {
        int count = -1;
        for (double product = 1, limit = exp(-mean); product > limit; count++)
            product *= sb_random_unit(&seed);
        fake_scan_set(scan, i, count);
    }
    assert_ok(sb_counts_load(device, &scan->reader, &(sb_load_plan){0}, &counts, &err));
    const size_t bytes = sb_counts_totals(counts)->resident_bytes;
    sb_counts_release(counts);
    scan->reader.close(&scan->reader);
    return bytes;
}

static void check_sizes(sb_device *device)
{
    const double bright = (double)stored_bytes(device, SB_UINT16, 10.3),
                 dark = (double)stored_bytes(device, SB_UINT16, 0.3);
    assert_in_range((8800 * bright + 28064 * dark) / 128 * 256, 2.0 * 0x1p30,
                    2.3 * 0x1p30); /* scaled to 512 x 512 x 192 x 192 */
    assert_true((double)stored_bytes(device, SB_UINT32, 10.3) < 1.002 * bright);
    assert_true((double)stored_bytes(device, SB_FLOAT64, 10.3) < 1.002 * bright);
}

static void small_counts_take_little_room_in_any_type(void **state)
{
    on_every_device(check_sizes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_comes_back_exactly),
        cmocka_unit_test(any_edits_equal_the_full_sum),
        cmocka_unit_test(noisy_drags_stay_accurate),
        cmocka_unit_test(descan_shifts_bilinearly_and_fills_blanks),
        cmocka_unit_test(short_memory_gives_the_same_answers),
        cmocka_unit_test(a_damaged_chunk_is_named),
        cmocka_unit_test(small_counts_take_little_room_in_any_type),
        cmocka_unit_test(dense_frames_get_the_same_repair),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
