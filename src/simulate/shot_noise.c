#include "simulate/shot_noise.h"

#include <math.h>

#include "base/numbers.h"
#include "base/random.h"

enum { LEVELS_PER_ROOT = 64, STRETCHES = 1 << SB_NOISE_TABLE_BITS, UNDECIDED = 255 };

float sb_noise_mean(uint16_t level)
{
    return (float)level * (float)level / (LEVELS_PER_ROOT * LEVELS_PER_ROOT);
}

void sb_noise_tables_fill(sb_noise_tables *tables)
{
    for (int level = 0; level < SB_NOISE_TABLES; level++) {
        const double mean = sb_noise_mean((uint16_t)level);
        double chance = exp(-mean), below = chance;
        int count = 0;
        for (int stretch = 0; stretch < STRETCHES; stretch++) {
            while (below * STRETCHES <= stretch)
                below += chance *= mean / ++count;
            tables->counts[level][stretch] = below * STRETCHES >= stretch + 1 ? (uint8_t)count : UNDECIDED;
        }
    }
}

void sb_noise_levels(const float *means, size_t count, uint64_t *seed, uint16_t *levels)
{
    uint64_t state = *seed;
    for (size_t at = 0; at < count; at++) {
        const float square = SB_MIN(means[at], 1e6F) * (LEVELS_PER_ROOT * LEVELS_PER_ROOT);
        const int below = (int)sqrtf(square);
        const float dither = (float)(sb_random(&state) >> 40) * 0x1p-24F;
        levels[at] = (uint16_t)(below + (square - (float)below * (float)below > dither * (float)(2 * below + 1)));
    }
    *seed = state;
}

static uint32_t invert(double mean, double uniform)
{
    double chance = exp(-mean), below = chance;
    uint32_t count = 0;
    while (below <= uniform && (chance > 1e-18 || count < mean))
        below += chance *= mean / ++count;
    return count;
}

/* Stirling's series, which is ample where large means put their counts. */
static double log_factorial(double n)
{
    return (n + 0.5) * log(n + 1) - (n + 1) + 0.5 * log(2 * SB_PI) + 1 / (12 * (n + 1));
}

/* Hormann's transformed rejection with a squeeze. */
static uint32_t draw_large(double mean, uint64_t *seed)
{
    const double b = 0.931 + 2.53 * sqrt(mean), a = -0.059 + 0.02483 * b;
    const double hat = 1.1239 + 1.1328 / (b - 3.4), squeeze = 0.9277 - 3.6224 / (b - 2);
    for (;;) {
        const double u = sb_random_unit(seed) - 0.5, v = sb_random_unit(seed), inset = 0.5 - fabs(u);
        const double count = floor((2 * a / inset + b) * u + mean + 0.43);
        if (inset >= 0.07 && v <= squeeze)
            return (uint32_t)count;
        if (count >= 0 && count < 4 * mean &&
            log(v * hat / (a / (inset * inset) + b)) <= count * log(mean) - mean - log_factorial(count))
            return (uint32_t)count;
    }
}

static __attribute__((noinline)) uint32_t draw_slowly(uint16_t level, unsigned stretch, uint64_t seed)
{
    if (level >= SB_NOISE_TABLES)
        return draw_large(sb_noise_mean(level), &seed);
    return invert(sb_noise_mean(level), (stretch + sb_random_unit(&seed)) / STRETCHES);
}

static inline uint32_t draw(const sb_noise_tables *tables, uint16_t level, uint64_t bits, uint64_t *state)
{
    const unsigned stretch = bits % STRETCHES;
    const uint32_t count = level < SB_NOISE_TABLES ? tables->counts[level][stretch] : UNDECIDED;
    return __builtin_expect(count == UNDECIDED, 0) ? draw_slowly(level, stretch, sb_random(state)) : count;
}

void sb_noise_draw(const sb_noise_tables *tables, const uint16_t *levels, size_t count, uint64_t *seed,
                   uint32_t *counts)
{
    uint64_t state = *seed;
    size_t at = 0;
    for (; at + 4 <= count; at += 4) {
        const uint64_t bits = sb_random(&state);
        counts[at] = draw(tables, levels[at], bits, &state);
        counts[at + 1] = draw(tables, levels[at + 1], bits >> 16, &state);
        counts[at + 2] = draw(tables, levels[at + 2], bits >> 32, &state);
        counts[at + 3] = draw(tables, levels[at + 3], bits >> 48, &state);
    }
    for (; at < count; at++)
        counts[at] = draw(tables, levels[at], sb_random(&state), &state);
    *seed = state;
}
