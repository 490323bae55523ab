/* The weights of Wigner distribution deconvolution. Include it after the header that defines sb_f.
 *
 * A sideband is a phasor times the overlap of two apertures, A(u) A(u - q). For defocus and astigmatism the phasor is a
 * ramp over the detector, which a Wiener inverse carries through unchanged. The inverse of the overlap is, but for a
 * constant factor, the overlap less a smoothed copy of it. That copy depends only on |q| and on u's parts along and
 * across q, so one table serves every frequency and every lens. */
#ifndef SB_MATH_WDD_H
#define SB_MATH_WDD_H

#include "math/transfer.h"

/* The table has so many cells from the axis to the aperture's end, along and across q, and twice as many for |q|. A
 * cell holds the values at its 8 corners, with |q| slowest and across fastest, for the sideband whose centre is nearer
 * to u and then for the farther one. */
#define SB_WDD_SIDE 32
#define SB_WDD_CELLS (2 * SB_WDD_SIDE * SB_WDD_SIDE * SB_WDD_SIDE)
#define SB_WDD_CELL_FLOATS 16

typedef struct {
    sb_f cell;     /* a whole number */
    sb_f share[3]; /* of the way through it: by |q|, along and across */
    sb_f along;    /* its sign tells whether the lower sideband is the nearer */
} sb_wdd_place;

SB_FN sb_wdd_place sb_wdd_place_of(SB_CONST sb_probe *probe, sb_ray u, sb_f q_row, sb_f q_column)
{
    const float cells_per_unit = SB_WDD_SIDE / (1.0f + 0.5f / probe->radius_px);
    const sb_f q2 = q_row * q_row + q_column * q_column, scale = cells_per_unit * sb_rsqrt(q2 + 1e-20f);
    sb_wdd_place at;
    at.along = u.row * q_row + u.column * q_column;
    at.share[0] = q2;
    at.share[1] = sb_abs(at.along);
    at.share[2] = sb_abs(u.row * q_column - u.column * q_row);
    at.cell = sb_splat(0);
    SB_UNROLL
    for (int axis = 0; axis < 3; axis++) {
        const float inside = 1e-4f, end = axis ? SB_WDD_SIDE : 2 * SB_WDD_SIDE;
        const sb_f middle = sb_min(sb_max(at.share[axis] * scale, sb_splat(inside)), sb_splat(end - inside)) - 0.5f;
        const sb_f off_middle = sb_fraction(middle);
        at.share[axis] = off_middle + 0.5f;
        at.cell = at.cell * (float)SB_WDD_SIDE + (middle - off_middle);
    }
    return at;
}

SB_FN sb_f sb_between(sb_f from, sb_f to, sb_f share)
{
    return from + share * (to - from);
}

SB_FN sb_f sb_wdd_smoothed(const sb_f *corners, sb_wdd_place at)
{
    sb_f faces[2];
    SB_UNROLL
    for (int face = 0; face < 2; face++, corners += 4)
        faces[face] = sb_between(sb_between(corners[0], corners[1], at.share[2]),
                                 sb_between(corners[2], corners[3], at.share[2]), at.share[1]);
    return sb_between(faces[0], faces[1], at.share[0]);
}

/* Turns the thin lower sidebands of q and of -q into their weights. `cell` holds the table's floats for the place. */
SB_FN void sb_wdd_weights(const sb_f *cell, sb_wdd_place at, sb_sideband *of_q, sb_sideband *of_minus_q)
{
    const sb_f nearer = sb_wdd_smoothed(cell, at), farther = sb_wdd_smoothed(cell + SB_WDD_CELL_FLOATS / 2, at);
    of_q->amplitude -= sb_if_less(at.along, sb_splat(0), farther, nearer);
    of_minus_q->amplitude -= sb_if_less(at.along, sb_splat(0), nearer, farther);
}

#endif
