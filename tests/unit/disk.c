/* The disk finder and the drift fit, on drawn patterns whose answers are known. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/random.h"
#include "base/regression.h"
#include "detector/descan.h"

#include <cmocka.h>

typedef struct {
    const char *name;
    int size[2];
    double center_px[2], radius_px;
    double oval, rim, bragg, halo, background, counts; /* `counts` a pixel inside; 0 for no noise */
    int hot_pixels, hot_cluster_px, gap_px;
    double center_within_px, radius_within; /* 0 for 0.05 px and 0.5% */
} drawing;

static double brightness(const drawing *d, double row, double column)
{
    const double down = row - d->center_px[0], across = column - d->center_px[1], r = hypot(down, across);
    const double angle = atan2(across, down) - 0.5, longer = exp(d->oval / 2);
    const double edge = d->radius_px / hypot(cos(angle) / longer, sin(angle) * longer);
    double value = d->background + d->halo / (1 + pow(r / d->radius_px, 2));
    if (r < edge)
        value += 1 + d->rim * exp((r - edge) / 1.5);
    for (int i = 0; i < 4 && d->bragg; i++) {
        const double g = 1.3 * d->radius_px, turn = 0.3 + i * SB_PI / 2;
        value += hypot(down - g * cos(turn), across - g * sin(turn)) < d->radius_px ? d->bragg * (1 - 0.2 * i) : 0;
    }
    return value;
}

static double poisson(double mean, uint64_t *seed)
{
    double count = 0;
    for (double time = -log1p(-sb_random_unit(seed)); time < mean; time -= log1p(-sb_random_unit(seed)))
        count++;
    return count;
}

static sb_disk find_in(const drawing *d, uint64_t seed)
{
    enum { FINE = 5 };
    const size_t pixels = sb_area(d->size);
    double *values = calloc(pixels, sizeof *values);
    for (int row = 0; row < d->size[0]; row++)
        for (int column = 0; column < d->size[1]; column++) {
            double *value = &values[row * d->size[1] + column];
            for (int down = 0; down < FINE; down++)
                for (int across = 0; across < FINE; across++)
                    *value += brightness(d, row + (down - 2.0) / FINE, column + (across - 2.0) / FINE) / (FINE * FINE);
            *value = d->counts ? poisson(*value * d->counts, &seed) : *value;
            *value = abs(2 * column - d->size[1]) < d->gap_px || abs(2 * row - d->size[0]) < d->gap_px ? 0 : *value;
            *value =
                row < d->hot_cluster_px + 3 && row >= 3 && column < d->hot_cluster_px + 3 && column >= 3 ? 3e4 : *value;
        }
    for (int i = 0; i < d->hot_pixels; i++)
        values[sb_random(&seed) % pixels] = i % 4 ? 3e4 : NAN;
    sb_host host;
    sb_host_init(&host, 1, 0);
    sb_disk disk;
    sb_error err;
    assert_int_equal(sb_disk_find(&host, &(sb_pattern){values, {d->size[0], d->size[1]}}, &disk, &err), SB_OK);
    sb_host_finish(&host);
    free(values);
    return disk;
}

static void finds_awkward_disks(void **state)
{
    static const drawing DRAWINGS[] = {
        {"plain", {67, 80}, {30.3, 42.8}, .radius_px = 21.7},
        {"large", {160, 160}, {80.1, 78.4}, 53, .background = 0.03, .counts = 100},
        {"small", {128, 128}, {70.4, 50.7}, 4.2, .halo = 0.02, .radius_within = 0.03},
        {"touching the sides", {64, 64}, {31.2, 31.9}, .radius_px = 31},
        {"only the corners are dark", {64, 64}, {31.9, 31.1}, .radius_px = 38},
        {"cut off", {64, 64}, {12.3, 30.6}, .radius_px = 24},
        {"in a corner", {64, 64}, {9.3, 52.6}, .radius_px = 24},
        {"bright rim", {96, 96}, {47.7, 46.2}, 36, .rim = 0.4},
        {"elliptical", {96, 96}, {47.7, 46.2}, 30, .oval = 0.08},
        {"twice as long as wide", {96, 96}, {47.7, 46.2}, 24, .oval = 0.7},
        {"hot pixels", {96, 96}, {47.7, 46.2}, 30, .hot_pixels = 60},
        {"hot cluster", {96, 96}, {50.7, 52.2}, 25, .hot_cluster_px = 8},
        {"gaps", {96, 96}, {45.4, 51.1}, 30, .gap_px = 4},
        {"Bragg disks", {128, 128}, {62.6, 65.3}, 24, .bragg = 0.6},
        {"background", {96, 96}, {47.7, 46.2}, 30, .halo = 1.5, .background = 3},
        {"sparse", {128, 128}, {62.6, 65.3}, 40, .counts = 0.5, .center_within_px = 1, .radius_within = 0.03},
    };
    int misses = 0;
    for (const drawing *d = DRAWINGS; d < DRAWINGS + SB_COUNT(DRAWINGS); d++) {
        const sb_disk disk = find_in(d, 1);
        const double off_px = hypot(disk.center_px[0] - d->center_px[0], disk.center_px[1] - d->center_px[1]);
        const double oval = 2 * hypot(disk.stretch.parts[0], disk.stretch.parts[1]);
        const double excess = disk.radius_px / d->radius_px - 1;
        if (off_px < fmax(0.05, d->center_within_px) && fabs(excess) < fmax(0.005, d->radius_within) &&
            fabs(oval - d->oval) < fmax(0.005, d->radius_within))
            continue;
        print_error("%s: centre off by %.3f px, radius by %.4f, oval %.4f\n", d->name, off_px, excess, oval);
        misses++;
    }
    assert_int_equal(misses, 0);
}

static void finds_none_without_an_edge(void **state)
{
    for (uint64_t seed = 0; seed < 12; seed++) {
        const drawing flat = {"flat", {40, 48}, {20, 20}, 200, .counts = 0.05 * pow(2, (double)seed) * (seed > 0)};
        assert_true(find_in(&flat, seed).radius_px == 0);
    }
}

static sb_drift_fit fit_moves(double drift_px, double step_px)
{
    enum { ROWS = 45, COLUMNS = 64 };
    static double down[ROWS * COLUMNS], across[ROWS * COLUMNS];
    uint64_t seed = 3;
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) {
            const int at = row * COLUMNS + column;
            down[at] = drift_px * row / (ROWS - 1) + 0.1 * sb_random_unit(&seed);
            across[at] = -drift_px / 2 * column / (COLUMNS - 1) + (column > 27) * step_px + 0.1 * sb_random_unit(&seed);
            down[at] = row == 7 ? NAN : down[at];
        }
    return sb_drift_fit_maps((double *[]){down, across}, (int[]){ROWS, COLUMNS});
}

static void tells_drift_from_a_domain_wall(void **state)
{
    const sb_drift_fit drift = fit_moves(2, 0), wall = fit_moves(0, 1), both = fit_moves(2, 1.5);
    assert_true(drift.planar && drift.uneven_px < 0.01);
    assert_float_equal(drift.plane.along_px[0][0], 2, 0.01);
    assert_float_equal(drift.plane.along_px[1][1], -1, 0.01);
    assert_true(!wall.planar && wall.uneven_px > 0.15 && sb_plane_reach_px(&wall.plane) < 0.03);
    assert_float_equal(both.plane.along_px[1][1], -1, 0.05);
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void quantiles_match_sorting(void **state)
{
    uint64_t seed = 5;
    for (size_t count = 1; count < 200; count++) {
        double values[200];
        for (size_t at = 0; at < count; at++)
            values[at] = (double)(sb_random(&seed) % (count % 2 ? 5 : 1000));
        const double share = sb_random_unit(&seed), found = sb_quantile(values, count, share);
        qsort(values, count, sizeof *values, ascending);
        assert_true(found == values[(size_t)(share * (double)(count - 1))]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(finds_awkward_disks),
        cmocka_unit_test(finds_none_without_an_edge),
        cmocka_unit_test(tells_drift_from_a_domain_wall),
        cmocka_unit_test(quantiles_match_sorting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
