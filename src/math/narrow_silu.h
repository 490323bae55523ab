/* The activation that a narrow product can end with, for CPUs and GPUs. Include it after math/narrow.h. */
#ifndef SB_MATH_NARROW_SILU_H
#define SB_MATH_NARROW_SILU_H

/* x / (1 + e^-x), to a few units in the last place near zero. */
SB_FN sb_f sb_silu(sb_f x)
{
    const sb_f power = sb_max(sb_min(x * -1.44269504f, sb_splat(125.0f)), sb_splat(-125.0f));
    const sb_f shifted = power + 0x1.8p23f, y = (power - (shifted - 0x1.8p23f)) * 0.693147181f;
    const sb_f high = 1.0f / 24 + y * (1.0f / 120 + y * (1.0f / 720));
    const sb_f series = 1.0f + y * (1.0f + y * (0.5f + y * (1.0f / 6 + y * high)));
    const sb_f exponential = sb_float_of(sb_bits_of(series) + (sb_bits_of(shifted) << 23));
    return sb_if_less(x, sb_splat(-86.0f), sb_splat(0.0f), x / (1.0f + exponential));
}

#endif
