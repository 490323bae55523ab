#include "counts/rounding.h"

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* A tally of this many times a sum's size bounds its error at about 4e-12 of that size. */
static const double MOST_TALLY = 0x1p14;

void sb_rounding_start(const double *sums, double *tallies, size_t count)
{
    for (size_t i = 0; i < count; i++)
        tallies[i] = fabs(sums[i]);
}

/* Roughly the geometric mean of the sizes that are not zero, which a few huge ones hardly move. A double's high bits
 * grow as its logarithm does. */
static double typical_size(const double *sums, size_t count)
{
    uint64_t logarithms = 0, counted = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, &sums[i], sizeof bits);
        const uint32_t high = (uint32_t)(bits >> 32) & INT32_MAX;
        logarithms += high;
        counted += high != 0;
    }
    const uint64_t bits = counted ? logarithms / counted << 32 : 0;
    double size = 0;
    memcpy(&size, &bits, sizeof size);
    return size;
}

/* Noise takes some sum close to zero at every step, so small ones are judged by the typical size. */
bool sb_rounding_step(double *sums, double *tallies, size_t count)
{
    const double typical = typical_size(sums, count);
    bool accurate = true;
    for (size_t i = 0; i < count; i++) {
        const double size = fabs(sums[i]), tally = tallies[i] += size;
        accurate &= tally <= MOST_TALLY * (size > typical ? size : typical);
        sums[i] = size < 4 * DBL_EPSILON * tally ? 0 : sums[i];
    }
    return accurate;
}
