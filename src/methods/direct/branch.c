#include "methods/direct/branch.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "math/scalar.h"

#include "math/grid.h"

enum { TILES = 6, MOST_WINDOW = 256, SHELLS = 160 };
/* A shell of frequencies reaches this far to either side of its middle, as a share of that. */
static const double SHELL_WIDTH = 0.18;
/* With this share of the power in one shell, that shell's own skew is left out. What remains counts only if it is this
 * large beside it, since the shell's leakage brings some of its skew along. */
static const double RULING_SHARE = 0.5, LEAST_REST_SHARE = 0.15;

/* The third moment about the tile's own mean, so that slow ramps do not count. */
static double third_moment(const float *phase, const int size[2], int tile_row, int tile_column)
{
    const size_t rows = (size_t)size[0], columns = (size_t)size[1];
    const size_t left = columns * (size_t)tile_column / TILES, right = columns * (size_t)(tile_column + 1) / TILES;
    double count = 0, first = 0, second = 0, third = 0;
    for (size_t row = rows * (size_t)tile_row / TILES; row < rows * (size_t)(tile_row + 1) / TILES; row++)
        for (size_t column = left; column < right; column++) {
            const double value = phase[row * columns + column];
            count++;
            first += value;
            second += value * value;
            third += value * value * value;
        }
    const double mean = first / count;
    return count > 0 ? third / count - 3 * mean * second / count + 2 * mean * mean * mean : 0;
}

/* `shell` may be NULL. */
static double skew_sigmas(const float *phase, const float *shell, const int size[2])
{
    const int count = TILES * TILES;
    double sum = 0, squares = 0, all_own = 0, all_rest = 0;
    for (int tile = 0; tile < count; tile++) {
        const double own = shell ? third_moment(shell, size, tile / TILES, tile % TILES) : 0;
        const double rest = third_moment(phase, size, tile / TILES, tile % TILES) - own,
                     skew = cbrt(rest); /* lest one particle rule */
        sum += skew;
        squares += skew * skew;
        all_own += own;
        all_rest += rest;
    }
    const double variance = (squares - sum * sum / count) / (count - 1);
    if (all_own * all_rest > 0 && fabs(all_rest) < LEAST_REST_SHARE * fabs(all_own))
        return 0;
    return variance > 0 ? sum / sqrt(count * variance) : 0;
}

typedef struct {
    int size[2];
    double unit[2]; /* from a frequency's index to its shell's number */
    float *phase, *spectrum;
} window;

static double shell_of(const window *w, size_t at)
{
    const double down = sb_signed_index((int)(at / (size_t)w->size[1]), w->size[0]) * w->unit[0];
    const double across = sb_signed_index((int)(at % (size_t)w->size[1]), w->size[1]) * w->unit[1];
    return sqrt(down * down + across * across);
}

/* The middle of the shell that rules the spectrum, or 0. */
static double find_ruling_shell(const window *w)
{
    double powers[SHELLS] = {0}, all = 0, most = 0, ruling = 0;
    for (size_t at = 1; at < sb_area(w->size); at++) {
        const double power = pow(w->spectrum[2 * at], 2) + pow(w->spectrum[2 * at + 1], 2);
        powers[(int)fmin(SHELLS - 1, shell_of(w, at) + 0.5)] += power;
        all += power;
    }
    for (int middle = 1; middle < SHELLS; middle++) {
        double power = 0, moment = 0;
        for (int i = 1; i < SHELLS; i++)
            if (abs(i - middle) <= SHELL_WIDTH * middle) {
                power += powers[i];
                moment += i * powers[i];
            }
        ruling = power > most ? moment / power : ruling;
        most = fmax(most, power);
    }
    return most > RULING_SHARE * all ? ruling : 0;
}

/* A honeycomb of atoms, seen only through its first reflections, is the negative of a close-packed layer, and is skewed
 * the wrong way. Where those reflections beat with finer ones, both are skewed the right way. */
static sb_status find_skew(sb_device *cpu, const float *phase, const int size[2], sb_scope *scope, window *w,
                           double *sigmas, sb_error *err)
{
    const size_t count = sb_area(w->size), columns = (size_t)w->size[1];
    const float *corner = phase + (size_t)((size[0] - w->size[0]) / 2) * size[1] + (size[1] - w->size[1]) / 2;
    SB_NEW_IN(w->phase, scope, count, "the image's skew", err);
    SB_NEW_IN(w->spectrum, scope, 2 * count, "the image's skew", err);
    for (size_t at = 0; at < count; at++)
        w->spectrum[2 * at] = w->phase[at] = corner[at / columns * size[1] + at % columns];
    SB_TRY(sb_fft2(cpu, w->spectrum, w->size, false, err));
    const double ruling = find_ruling_shell(w);
    if (ruling == 0) {
        *sigmas = skew_sigmas(phase, NULL, size);
        return SB_OK;
    }
    for (size_t at = 0; at < count; at++)
        if (fabs(shell_of(w, at) - ruling) > fmax(1.5, 1.5 * SHELL_WIDTH * ruling))
            w->spectrum[2 * at] = w->spectrum[2 * at + 1] = 0;
    SB_TRY(sb_fft2(cpu, w->spectrum, w->size, true, err));
    for (size_t at = 0; at < count; at++)
        w->spectrum[at] = w->spectrum[2 * at] / (float)count;
    *sigmas = skew_sigmas(w->phase, w->spectrum, w->size);
    return SB_OK;
}

sb_status sb_skew_sigmas(sb_device *cpu, const float *phase, const int size[2], const double pixel_A[2], double *sigmas,
                         sb_error *err)
{
    window w = {.size = {SB_MIN(size[0], MOST_WINDOW), SB_MIN(size[1], MOST_WINDOW)}};
    const double least_A = fmin(w.size[0] * pixel_A[0], w.size[1] * pixel_A[1]);
    for (int axis = 0; axis < 2; axis++)
        w.unit[axis] = least_A / (w.size[axis] * pixel_A[axis]);
    sb_scope scope = {.host = cpu->host};
    return sb_scope_end(&scope, find_skew(cpu, phase, size, &scope, &w, sigmas, err));
}
