/* The simulator against laws that it does not use: Poisson's, the centre of mass, and conservation of electrons. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "sideband.h"
#include "simulate/shot_noise.h"

#include <cmocka.h>

static void set(sb_simulation *simulation, const char *const *words)
{
    sb_error err;
    assert_int_equal(sb_simulation_preset(NULL, simulation, &err), SB_OK);
    for (; *words; words += 2)
        if (sb_simulation_set(simulation, words[0], words[1], &err) != SB_OK)
            fail_msg("%s", err.message);
}

static sb_context *context_with(const char *threads)
{
    sb_error err;
    sb_options *options = NULL;
    sb_context *context = NULL;
    assert_int_equal(sb_options_create(NULL, &options, &err), SB_OK);
    assert_int_equal(sb_options_set(options, "threads", threads, &err), SB_OK);
    assert_int_equal(sb_context_create(options, &context, &err), SB_OK);
    sb_options_destroy(options);
    return context;
}

static void *counts_of(const sb_simulation *s, const char *threads)
{
    sb_error err;
    sb_context *context = context_with(threads);
    void *frames = malloc(sb_area(s->scan) * sb_area(s->detector) * sb_type_bytes(s->type));
    if (sb_simulate_counts(context, s, frames, &err) != SB_OK)
        fail_msg("%s", err.message);
    sb_context_destroy(context);
    return frames;
}

static void counts_follow_poissons_law(void **state)
{
    enum { DRAWS = 200003, BINS = 8192 };
    static sb_noise_tables tables;
    static float means[DRAWS];
    static uint16_t levels[DRAWS];
    static uint32_t counts[DRAWS];
    sb_noise_tables_fill(&tables);
    const float wanted[] = {0.0007F, 0.3F, 9.7F, 143, 145, 5000};
    uint64_t seed = 1;
    for (const float *mean = wanted; mean < wanted + SB_COUNT(wanted); mean++) {
        double seen[BINS] = {0}, sum = 0, chi_square = 0, bins = 0;
        for (size_t at = 0; at < DRAWS; at++)
            means[at] = *mean;
        sb_noise_levels(means, DRAWS, &seed, levels);
        sb_noise_draw(&tables, levels, DRAWS, &seed, counts);
        for (size_t at = 0; at < DRAWS; at++) {
            seen[counts[at] % BINS]++;
            sum += counts[at];
        }
        for (int count = 0; count < BINS; count++) {
            const double expected = DRAWS * exp(count * log((double)*mean) - *mean - lgamma(count + 1));
            chi_square += expected > 5 ? pow(seen[count] - expected, 2) / expected : 0;
            bins += expected > 5;
        }
        assert_true(fabs(sum / DRAWS - *mean) < 4 * sqrt((double)*mean / DRAWS));
        assert_true(chi_square < bins + 5 * sqrt(2 * bins));
    }
}

/* A thin specimen deflects the beam by its phase's slope, smoothed by the probe. */
static void centre_of_mass_follows_the_slope_of_the_phase(void **state)
{
    enum { ROWS = 18, COLUMNS = 21, HEIGHT = 40, WIDTH = 45 };
    sb_simulation s;
    set(&s,
        (const char *[]){"scan", "18x21", "detector", "40x45", "dtype", "float32", "hold", "C10=0,C12=0", "step",
                         "0.15,0.2", "rotation", "110", "flip", "true", "specimen", "amorphous", "seed", "3", NULL});
    float *frames = counts_of(&s, "2"), phase[ROWS][COLUMNS];
    sb_error err;
    sb_context *context = context_with("1");
    assert_int_equal(sb_simulate_phase(context, &s, 1, (float *)phase, &err), SB_OK);
    sb_context_destroy(context);

    const sb_optics optics = sb_simulation_optics(&s);
    const double per_px = 2 * SB_PI * 1e-3 * optics.detector_step_mrad / sb_wavelength_A(300),
                 turn = 110 * SB_RAD_PER_DEG;
    double product = 0, slopes = 0, deflections = 0;
    for (int row = 1; row < ROWS - 1; row++)
        for (int column = 1; column < COLUMNS - 1; column++) {
            const float *frame = frames + (size_t)(row * COLUMNS + column) * HEIGHT * WIDTH;
            double total = 0, down = 0, across = 0;
            for (int r = 0; r < HEIGHT; r++)
                for (int c = 0; c < WIDTH; c++, frame++) {
                    total += *frame;
                    down += *frame * (r - optics.center_px[0]) * per_px / s.electrons;
                    across += *frame * (c - optics.center_px[1]) * per_px / s.electrons;
                }
            assert_float_equal(total / s.electrons, 1, 2e-3);
            const double deflection[2] = {cos(turn) * across - sin(turn) * down, sin(turn) * across + cos(turn) * down};
            const double slope[2] = {(phase[row + 1][column] - phase[row - 1][column]) / 0.3,
                                     (phase[row][column + 1] - phase[row][column - 1]) / 0.4};
            for (int axis = 0; axis < 2; axis++) {
                product += deflection[axis] * slope[axis];
                slopes += slope[axis] * slope[axis];
                deflections += deflection[axis] * deflection[axis];
            }
        }
    assert_true(product / sqrt(slopes * deflections) > 0.97);
    assert_true(product / slopes > 0.6 && product / slopes < 0.9); /* the probe passes about 3/4 at an atom's width */
    free(frames);
}

static void threads_change_no_count(void **state)
{
    for (int tiled = 0; tiled < 2; tiled++) {
        sb_simulation s;
        set(&s, (const char *[]){"scan", "13x27", "detector", "21x26", "tile", tiled ? "8" : "0", "depth", "4", "drift",
                                 "1,0,0.5,2", "stuck", "2", "flagged", "1", NULL});
        void *one = counts_of(&s, "1"), *three = counts_of(&s, "3");
        assert_memory_equal(one, three, sb_area(s.scan) * sb_area(s.detector) * 2);
        free(one);
        free(three);
    }
}

static void threads_change_no_count_of_a_flawed_microscope(void **state)
{
    sb_simulation s;
    set(&s, (const char *[]){"scan",         "7x9",  "detector",    "21x26", "source",     "0.2",
                             "focal-spread", "0.5",  "sharing",     "0.2",   "pedestal",   "3",
                             "jitter",       "0.3",  "row-jitter",  "0.3",   "scan-drift", "2,-3",
                             "origin",       "-9,4", "flyback-lag", "1",     NULL});
    void *one = counts_of(&s, "1"), *three = counts_of(&s, "3");
    assert_memory_equal(one, three, sb_area(s.scan) * sb_area(s.detector) * 2);
    free(one);
    free(three);
}

static void a_tile_repeats_with_fresh_noise(void **state)
{
    enum { PIXELS = 24 * 24, COLUMNS = 20, TILE = 9 };
    sb_simulation s;
    set(&s, (const char *[]){"scan", "2x20", "detector", "24", "tile", "9", "peak", "1", "electrons", "1e6", NULL});
    uint16_t *counts = counts_of(&s, "2");
    s.type = SB_FLOAT32;
    float *means = counts_of(&s, "2");
    double squares = 0, variance = 0, repeats = 0;
    for (int at = 0; at < (COLUMNS - TILE) * PIXELS; at++) {
        assert_true(means[at] == means[at + TILE * PIXELS]);
        squares += pow(counts[at] - (double)means[at], 2);
        repeats += (counts[at] - means[at]) * (counts[at + TILE * PIXELS] - means[at]);
        variance += means[at];
    }
    assert_float_equal(squares / variance, 1, 0.15);
    assert_float_equal(repeats / variance, 0, 0.1);
    free(counts);
    free(means);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_follow_poissons_law),
        cmocka_unit_test(centre_of_mass_follows_the_slope_of_the_phase),
        cmocka_unit_test(threads_change_no_count),
        cmocka_unit_test(threads_change_no_count_of_a_flawed_microscope),
        cmocka_unit_test(a_tile_repeats_with_fresh_noise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
