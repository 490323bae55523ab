/* Poisson counts by look-up. Means are first rounded to levels, evenly spaced in their square root, so
 * that a table for each level serves. Rounding is random and unbiased, and its error is under 2% of the shot noise. */
#pragma once
#include <stddef.h>
#include <stdint.h>

enum { SB_NOISE_TABLES = 768, SB_NOISE_TABLE_BITS = 11 };

/* The count for each stretch of a uniform number, or 255 where the stretch holds more than one. */
typedef struct {
    uint8_t counts[SB_NOISE_TABLES][1 << SB_NOISE_TABLE_BITS];
} sb_noise_tables;

void sb_noise_tables_fill(sb_noise_tables *tables);
/* Means above a million are held there. */
void sb_noise_levels(const float *means, size_t count, uint64_t *seed, uint16_t *levels);
float sb_noise_mean(uint16_t level);
void sb_noise_draw(const sb_noise_tables *tables, const uint16_t *levels, size_t count, uint64_t *seed,
                   uint32_t *counts);
