/* The search in shift space. With only C10 and C12 and a thin specimen, a term's lens phase is a ramp over the
 * detector, so |N|^2 / D of one frequency is a function of that ramp's slope, the shift: two DFTs over the detector
 * give it for all shifts. These maps also depend, slowly, on the direction that q has on the detector, so each
 * frequency has SB_SEARCH_DIRECTIONS of them over half a turn. Include transfer.h first.
 *
 * For the map of direction d, let p = |q| radius_px (cos, sin)(pi d / SB_SEARCH_DIRECTIONS), in cells. Weigh the cell
 * at offset x from the centre by lower = A(x) A(x - p) and by upper = A(x) A(x + p), and take the forward DFTs L and U
 * of the weighted cells, padded with zeros to map_side. sb_search_map() does the rest. */
#ifndef SB_MATH_SEARCH_H
#define SB_MATH_SEARCH_H

#define SB_SEARCH_DIRECTIONS 16

/* One cell of a map. `half_lag_turns` is shift . p / (2 map_side), with the shift's signed indices; `squares` is the
 * sum of lower^2 + upper^2, and `overlap` that of lower * upper. */
SB_FN sb_f sb_search_map(sb_c lower_dft, sb_c upper_dft, sb_f half_lag_turns, sb_f squares, sb_f overlap)
{
    const sb_c lag = sb_phasor(half_lag_turns);
    const sb_c n = sb_sub(sb_mul(lower_dft, lag), sb_mul(upper_dft, sb_conj(lag)));
    const sb_f d = squares - 2.0f * overlap * (lag.re * lag.re - lag.im * lag.im);
    return sb_norm(n) * sb_recip(sb_max(d, sb_splat(1e-3f)));
}

/* The shift, in map cells, as row + i column: defocus * q + astigmatism * conj(q). For a flipped trial, swap q's
 * components first. The search reads the nearest cell, and counts nothing beyond map_side / 2 - 1 on either axis. */
SB_FN sb_c sb_search_shift(sb_c defocus, sb_c astigmatism, sb_c q)
{
    return sb_add_mul_conj(sb_mul(defocus, q), astigmatism, q);
}

/* Which map a trial reads; `q_turns` is the direction of q in scan axes, before any swap. */
SB_FN int sb_search_direction(float q_turns, float rotation_turns, int flip)
{
    const float turns = flip ? 0.25f - (q_turns - rotation_turns) : q_turns - rotation_turns;
    return (int)((turns + 4.0f) * (2 * SB_SEARCH_DIRECTIONS) + 0.5f) % SB_SEARCH_DIRECTIONS;
}

#endif
