#include "methods/direct/branch.h"

#include <math.h>

#include "base/numbers.h"

enum { TILES = 6 };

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

double sb_skew_sigmas(const float *phase, const int size[2])
{
    const int count = TILES * TILES;
    double sum = 0, squares = 0;
    for (int tile = 0; tile < count; tile++) {
        const double skew = cbrt(third_moment(phase, size, tile / TILES, tile % TILES)); /* lest one particle rule */
        sum += skew;
        squares += skew * skew;
    }
    const double variance = (squares - sum * sum / count) / (count - 1);
    return variance > 0 ? sum / sqrt(count * variance) : 0;
}
