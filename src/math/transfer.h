/* The physics of one term: a detector pixel u and a specimen frequency q. Written without branches over sb_f, which is
 * a float on a GPU and a vector on the CPU; include its definition first. Arguments of type int are known at compile
 * time in the hot loops, and only drop work. */
#ifndef SB_MATH_TRANSFER_H
#define SB_MATH_TRANSFER_H

#include "math/probe.h"

#define SB_TAU 6.2831855f
/* Below this the ssb weight stops growing, which keeps float32 well-conditioned. */
#define SB_GAMMA_FLOOR 1e-3f

typedef struct {
    sb_f re, im;
} sb_c;

SB_FN sb_c sb_complex(sb_f re, sb_f im)
{
    sb_c z;
    z.re = re;
    z.im = im;
    return z;
}

SB_FN sb_c sb_add(sb_c a, sb_c b)
{
    return sb_complex(a.re + b.re, a.im + b.im);
}

SB_FN sb_c sb_sub(sb_c a, sb_c b)
{
    return sb_complex(a.re - b.re, a.im - b.im);
}

SB_FN sb_c sb_scale(sb_c z, sb_f factor)
{
    return sb_complex(z.re * factor, z.im * factor);
}

SB_FN sb_c sb_conj(sb_c z)
{
    return sb_complex(z.re, -z.im);
}

SB_FN sb_c sb_mul(sb_c a, sb_c b)
{
    return sb_complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/* sum + a conj(b) */
SB_FN sb_c sb_add_mul_conj(sb_c sum, sb_c a, sb_c b)
{
    return sb_complex(sum.re + a.re * b.re + a.im * b.im, sum.im + a.im * b.re - a.re * b.im);
}

SB_FN sb_f sb_norm(sb_c z)
{
    return z.re * z.re + z.im * z.im;
}

/* exp(2 pi i turns), to 1e-6. In turns, whole periods drop out exactly before the minimax polynomials. A GPU's prelude
 * may define SB_NATIVE_PHASOR and supply its own, and sb_sinc(). */
#ifndef SB_NATIVE_PHASOR
SB_FN sb_c sb_phasor(sb_f turns)
{
    const sb_f t = sb_fraction(turns), s = t * t;
    const sb_f cosine =
        1.0f +
        s * (-19.739206f + s * (64.93916f + s * (-85.45077f + s * (60.171906f + s * (-25.981462f + s * 6.545893f)))));
    const sb_f sine =
        t * (6.2831855f + s * (-41.341568f + s * (81.5989f + s * (-76.60217f + s * (41.2865f + s * -12.381906f)))));
    return sb_complex(cosine, sine);
}

/* sin(2 pi turns) / (2 pi turns), to 1e-6 of its size. The sine's argument is folded into a quarter turn each way. */
SB_FN sb_f sb_sinc(sb_f turns)
{
    const sb_f away = sb_abs(turns) + 1e-12f, t = sb_fraction(away);
    const sb_f folded = 2.0f * sb_min(sb_max(t, sb_splat(-0.25f)), sb_splat(0.25f)) - t, s = folded * folded;
    return folded / away * (1.0f + s * (-6.5794506f + s * (12.959977f + s * -11.4292555f)));
}
#endif

/* Its slope. Near zero the exact form cancels, and the series serves. */
SB_FN sb_f sb_sinc_slope(sb_f turns, sb_f sinc)
{
    const sb_f size = sb_abs(turns), near = sb_splat(0.02f);
    const sb_f exact = (sb_phasor(turns).re - sinc) * sb_recip(sb_max(size * size, near * near));
    return turns * sb_if_less(size, near, 51.95f * size * size - 13.159473f, exact);
}

/* A(v), from |v|^2. */
SB_FN sb_f sb_aperture(sb_f v2, float radius_px)
{
    return sb_min(sb_max((radius_px + 0.5f) - radius_px * sb_sqrt(v2), sb_splat(0)), sb_splat(1));
}

/* The coefficient of column^j in the lens polynomial, at one row. */
SB_FN sb_f sb_lens_row(SB_CONST float *lens_turns, int degree, int j, sb_f row)
{
    sb_f sum = sb_splat(lens_turns[SB_MONOMIAL(degree - j, j)]);
    SB_UNROLL
    for (int i = degree - j - 1; i >= 0; i--)
        sum = i + j >= 2 ? sum * row + lens_turns[SB_MONOMIAL(i, j)] : sum * row;
    return sum;
}

/* chi(v) / 2 pi */
SB_FN sb_f sb_lens_turns(SB_CONST float *lens_turns, int degree, sb_f row, sb_f column)
{
    sb_f sum = sb_lens_row(lens_turns, degree, degree, row);
    SB_UNROLL
    for (int j = degree - 1; j >= 0; j--)
        sum = sum * column + sb_lens_row(lens_turns, degree, j, row);
    return sum;
}

/* The slope of that polynomial along q, times |q|: the turns of the ramp by which parallax shifts a pixel's image. */
SB_FN sb_f sb_lens_slope_turns(SB_CONST float *lens_turns, int degree, sb_f row, sb_f column, sb_f q_row, sb_f q_column)
{
    sb_f sum = sb_splat(0);
    SB_UNROLL
    for (int j = degree - 1; j >= 0; j--) {
        sb_f by_row = sb_splat(0);
        SB_UNROLL
        for (int i = degree - j; i >= 1; i--)
            by_row = i + j >= 2 ? by_row * row + (float)i * lens_turns[SB_MONOMIAL(i, j)] : by_row * row;
        const sb_f by_column = (float)(j + 1) * sb_lens_row(lens_turns, degree, j + 1, row);
        sum = sum * column + (by_row * q_row + by_column * q_column);
    }
    return sum;
}

/* The argument of the depth envelope of the sideband at v = u - q, in turns, for a depth of 1:
 * (q . (u - tilt) - |q|^2 / 2) / 2. */
SB_FN sb_f sb_depth_turns(sb_f u2, sb_f v2, sb_f q_dot_tilt)
{
    return 0.25f * (u2 - v2) - 0.5f * q_dot_tilt;
}

/* A sideband is a real amplitude times a phasor. The lower one, at v = u - q, is
 *     A(u) A(v) sinc(depth * depth_turns) exp(-i (chi(v) - chi(u))),
 * and the upper one is the conjugate of the lower one of -q. */
typedef struct {
    sb_f amplitude;
    sb_c phasor;
} sb_sideband;

/* `apertures` is A(u) A(v); `lag_turns` is (chi(u) - chi(v)) / 2 pi. */
SB_FN sb_sideband sb_sideband_from(sb_f apertures, sb_f lag_turns, sb_f envelope_turns, int thick)
{
    sb_sideband band;
    band.amplitude = thick ? apertures * sb_sinc(envelope_turns) : apertures;
    band.phasor = sb_phasor(lag_turns);
    return band;
}

SB_FN sb_c sb_sideband_value(sb_sideband band)
{
    return sb_scale(band.phasor, band.amplitude);
}

/* What a detector pixel brings to all of its terms. */
typedef struct {
    sb_f row, column, u2, aperture, lens_turns;
} sb_ray;

SB_FN sb_ray sb_ray_at(SB_CONST sb_probe *probe, int degree, sb_f row_px, sb_f column_px)
{
    sb_ray u;
    u.row = probe->to_scan[0][0] * row_px + probe->to_scan[0][1] * column_px;
    u.column = probe->to_scan[1][0] * row_px + probe->to_scan[1][1] * column_px;
    u.u2 = u.row * u.row + u.column * u.column;
    u.aperture = sb_aperture(u.u2, probe->radius_px);
    u.lens_turns = sb_lens_turns(probe->lens_turns, degree, u.row, u.column);
    return u;
}

SB_FN sb_sideband sb_lower(SB_CONST sb_probe *probe, int degree, int thick, sb_ray u, sb_f q_row, sb_f q_column)
{
    const sb_f row = u.row - q_row, column = u.column - q_column, v2 = row * row + column * column;
    const sb_f leaning = probe->tilt[0] * q_row + probe->tilt[1] * q_column;
    return sb_sideband_from(u.aperture * sb_aperture(v2, probe->radius_px),
                            u.lens_turns - sb_lens_turns(probe->lens_turns, degree, row, column),
                            probe->depth * sb_depth_turns(u.u2, v2, leaning), thick);
}

/* gamma = lower - upper, from the lower sidebands of q and of -q. */
SB_FN sb_c sb_gamma(sb_sideband of_q, sb_sideband of_minus_q)
{
    return sb_sub(sb_sideband_value(of_q), sb_conj(sb_sideband_value(of_minus_q)));
}

/* lower + upper: how an amplitude object appears. */
SB_FN sb_c sb_amplitude_transfer(sb_sideband of_q, sb_sideband of_minus_q)
{
    return sb_add(sb_sideband_value(of_q), sb_conj(sb_sideband_value(of_minus_q)));
}

/* gamma / max(|gamma|, floor) */
SB_FN sb_c sb_ssb_weight(sb_c gamma)
{
    return sb_scale(gamma, sb_rsqrt(sb_max(sb_norm(gamma), sb_splat(SB_GAMMA_FLOOR * SB_GAMMA_FLOOR))));
}

/* The same for a real number. */
SB_FN sb_f sb_clamped_weight(sb_f gamma)
{
    return sb_min(sb_max(gamma * (1 / SB_GAMMA_FLOOR), sb_splat(-1)), sb_splat(1));
}

/* And for a sideband whose partner is shut, which needs no root. */
SB_FN sb_c sb_lone_ssb_weight(sb_sideband band)
{
    return sb_scale(band.phasor, sb_clamped_weight(band.amplitude));
}

/* What `obf` multiplies a frequency's sum by, from the sum of |gamma|^2. */
SB_FN sb_f sb_obf_gain(sb_f gamma_power)
{
    return sb_rsqrt(sb_max(gamma_power, sb_splat(SB_GAMMA_FLOOR * SB_GAMMA_FLOOR)));
}

/* And `parallax`: the sign of sin chi(q), as far as the aperture passes anything. The signs of q and -q are averaged,
 * which takes the real part of the image. */
SB_FN sb_f sb_parallax_gain(SB_CONST sb_probe *probe, sb_f q_row, sb_f q_column)
{
    const sb_f ahead = sb_phasor(sb_lens_turns(probe->lens_turns, SB_MAX_DEGREE, q_row, q_column)).im;
    const sb_f behind = sb_phasor(sb_lens_turns(probe->lens_turns, SB_MAX_DEGREE, -q_row, -q_column)).im;
    return 0.5f * (sb_clamped_weight(2.0f * ahead) + sb_clamped_weight(2.0f * behind)) *
           sb_aperture(0.25f * (q_row * q_row + q_column * q_column), probe->radius_px);
}

/* What `phase` and `complex` add to the diagonal of their normal equations; `damping` is strength * sum of A^2. */
SB_FN sb_f sb_damping(float damping, sb_f q2)
{
    return damping * (1.0f + q2) * (1.0f + q2);
}

#endif
