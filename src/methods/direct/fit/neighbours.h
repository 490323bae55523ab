/* How well each line of the scan, a row or a column, bears out the lines before it. The probe reaches over several
 * lines, so with the optics known each of them says what specimen lies under the others. */
#pragma once
#include <complex.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "methods/direct/fit/ranking.h"

enum { SB_NEIGHBOURS = 10 };

typedef struct {
    size_t lines, waves; /* a wave is one frequency along the lines */
    int length, *cycles; /* of the lines, in steps; and of each wave along them */
    /* [line][lines on, less 1][wave], going round from the last line to the first. If the later line truly lies s
     * steps further along than the scan says, the log likelihood is the real part of the sum over the waves of this
     * times exp(-i s sb_rad_per_step()). */
    float complex *nats;
} sb_neighbours;

static inline double sb_rad_per_step(const sb_neighbours *n, size_t wave)
{
    return 2 * SB_PI * n->cycles[wave] / n->length;
}

static inline float complex *sb_neighbour_nats(const sb_neighbours *n, size_t line, size_t apart)
{
    return n->nats + (line * SB_NEIGHBOURS + apart - 1) * n->waves;
}

/* The lines are rows for axis 0, and columns for axis 1. Makes a pass over the counts, or several in little memory; the
 * scope holds the result. */
sb_status sb_compare_neighbours(sb_device *cpu, const sb_bright_field *bright, const sb_ranking *ranking,
                                const sb_optics *optics, int axis, sb_scope *scope, sb_neighbours *neighbours,
                                sb_error *err);
