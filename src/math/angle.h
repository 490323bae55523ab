/* The angle of a complex number. Include transfer.h first. */
#ifndef SB_MATH_ANGLE_H
#define SB_MATH_ANGLE_H

/* atan2(im, re), to a relative 3e-7: a minimax polynomial on the first octant, then its reflections. */
SB_FN sb_f sb_angle(sb_c z)
{
    const sb_f x = sb_abs(z.re), y = sb_abs(z.im), zero = sb_splat(0);
    const sb_f t = sb_min(x, y) * sb_recip(sb_max(sb_max(x, y), sb_splat(1e-30f))), s = t * t;
    const sb_f octant =
        t * (1.0f + s * (-0.33332464f +
                         s * (0.19975609f +
                              s * (-0.14050373f + s * (0.09995449f + s * (-0.060609676f +
                                                                          s * (0.025035363f + s * -0.0049098255f)))))));
    const sb_f quadrant = sb_if_less(x, y, SB_TAU / 4 - octant, octant);
    const sb_f size = sb_if_less(z.re, zero, SB_TAU / 2 - quadrant, quadrant);
    return sb_if_less(z.im, zero, -size, size);
}

#endif
