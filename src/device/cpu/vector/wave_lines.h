/* A wave's transforms, cut so that a product fits between a transform and its inverse without leaving the registers.
 *
 * A wave is kept as strips: [side / SB_LANES][side] vectors, each a line of SB_LANES neighbouring cells. A transform
 * along a strip has an outer pass, and an inner one of eight points, which the caller runs: for j < side / 8, sb_dft8()
 * of work[8 j + i] gives line j + i side / 8 of the transform. The same steps in reverse order, sb_dft8() and then
 * outer_back(), are a forward transform too. Swapping the parts before and after either makes it an inverse one. */
#pragma once
#include "device/cpu/vector/butterflies.h"
#include "math/multislice_types.h"

#define sb_wave_lines_for SB_AT_LEVEL(sb_wave_lines_for)

typedef struct sb_wave_lines {
    int side;
    void (*outer)(const struct sb_wave_lines *, const sb_c *strip, sb_c *work);
    /* It leaves the strip as number `index` of the transposed wave. */
    void (*outer_back)(const struct sb_wave_lines *, sb_c *work, int index, sb_c *wave);
    sb_root roots[SB_MOST_WAVE_SIDE];
    sb_root short_roots[5]; /* of the outer pass's odd factor */
} sb_wave_lines;

/* The side must be one of SB_WAVE_SIDES. */
void sb_wave_lines_for(int side, sb_wave_lines *lines);

SB_FN sb_c sb_swapped(sb_c z)
{
    return sb_complex(z.im, z.re);
}

/* Which line the inner pass meets at a place in its work. */
SB_FN int sb_line_at(int side, int place)
{
    return place / 8 + place % 8 * (side / 8);
}
