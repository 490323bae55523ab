/* The exact slopes of one frequency's |N|^2 / D. Include transfer.h first.
 *
 * With the object a = N / D and a pixel's residual r = G - a gamma, the slope by any parameter is the sum over pixels
 * of Re(pull * d gamma), where pull = 2 conj(r) a. gamma is the lower sideband of q less the conjugate of that of -q,
 * so sb_add_slopes() is called twice for each pixel: with sign 1 and pull, then with sign -1 and -conj(pull). */
#ifndef SB_MATH_SCORE_H
#define SB_MATH_SCORE_H

typedef struct {
    sb_f lens[SB_MONOMIALS], depth, tilt[2], frequency[2];
} sb_slopes;

SB_FN sb_c sb_pull(sb_c g, sb_c gamma, sb_c object)
{
    return sb_scale(sb_mul(sb_conj(sb_sub(g, sb_mul(object, gamma))), object), sb_splat(2));
}

/* Adds weight * v^(i, j) to each lens slope. */
SB_FN void sb_add_monomials(sb_slopes *slopes, int degree, sb_f weight, sb_f row, sb_f column)
{
    SB_UNROLL
    for (int j = 0; j <= degree; j++) {
        sb_f term = weight;
        SB_UNROLL
        for (int i = 0; i + j <= degree; i++) {
            if (i + j >= 2)
                slopes->lens[SB_MONOMIAL(i, j)] += term;
            term = term * row;
        }
        weight = weight * column;
    }
}

/* The gradient of sb_lens_turns(), as row + i column. */
SB_FN sb_c sb_lens_gradient(SB_CONST float *lens_turns, int degree, sb_f row, sb_f column)
{
    sb_c gradient = sb_complex(sb_splat(0), sb_splat(0));
    SB_UNROLL
    for (int j = degree - 1; j >= 0; j--) {
        sb_c inner = sb_complex(sb_splat(0), sb_splat(0));
        SB_UNROLL
        for (int i = degree - 1 - j; i >= 0; i--) {
            inner = sb_scale(inner, row);
            if (i + j >= 1) {
                inner.re += (float)(i + 1) * lens_turns[SB_MONOMIAL(i + 1, j)];
                inner.im += (float)(j + 1) * lens_turns[SB_MONOMIAL(i, j + 1)];
            }
        }
        gradient = sb_add(sb_scale(gradient, column), inner);
    }
    return gradient;
}

/* `band` is the lower sideband of sign * q. Returns the slope by chi(u) / 2 pi: pass the sum of both calls' to
 * sb_add_monomials() at u. */
SB_FN sb_f sb_add_slopes(sb_slopes *slopes, SB_CONST sb_probe *probe, int degree, int thick, sb_ray u, sb_f q_row,
                         sb_f q_column, float sign, sb_sideband band, sb_c pull)
{
    const sb_f row = u.row - sign * q_row, column = u.column - sign * q_column, v2 = row * row + column * column;
    const sb_f aperture = sb_aperture(v2, probe->radius_px);
    const sb_c turned = sb_mul(pull, band.phasor);
    const sb_f by_lag = -SB_TAU * band.amplitude * turned.im;
    sb_add_monomials(slopes, degree, -by_lag, row, column);

    sb_c by_q = sb_scale(sb_lens_gradient(probe->lens_turns, degree, row, column), by_lag);
    sb_f by_aperture = u.aperture * turned.re;
    if (thick) {
        const sb_f unit = sb_depth_turns(u.u2, v2, sign * (probe->tilt[0] * q_row + probe->tilt[1] * q_column));
        const sb_f envelope = sb_sinc(probe->depth * unit);
        const sb_f by_envelope = by_aperture * aperture * sb_sinc_slope(probe->depth * unit, envelope);
        const sb_f by_product = (0.5f * probe->depth) * by_envelope;
        slopes->depth += by_envelope * unit;
        slopes->tilt[0] -= by_product * (sign * q_row);
        slopes->tilt[1] -= by_product * (sign * q_column);
        by_q = sb_add(by_q, sb_scale(sb_complex(row - probe->tilt[0], column - probe->tilt[1]), by_product));
        by_aperture = by_aperture * envelope;
    }
    const sb_f outward = by_aperture * probe->radius_px * sb_rsqrt(sb_max(v2, sb_splat(1e-6f)));
    const sb_f on_edge = sb_if_less(sb_abs(aperture - 0.5f), sb_splat(0.5f), outward, sb_splat(0));
    slopes->frequency[0] += sign * (by_q.re + on_edge * row);
    slopes->frequency[1] += sign * (by_q.im + on_edge * column);
    return by_lag;
}

#endif
