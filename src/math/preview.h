/* What the back ends share of previews: the scales of narrow spectra, and the moments of a drag. Include it after the
 * header that defines sb_f. */
#ifndef SB_MATH_PREVIEW_H
#define SB_MATH_PREVIEW_H

#include "math/narrow.h"
#include "math/transfer.h"

/* So many neighbouring frequencies of one pixel share a scale. One strong peak among them then adds an error of at most
 * 1.3% of their rms in int8. */
#define SB_SCALE_BLOCK 16

/* A scale is the upper half of a float32, rounded up so that the block's largest part fits the format. */
SB_FN sb_u sb_scale_code(int format, sb_f largest)
{
    return (sb_bits_of(sb_max(largest * (1 / SB_FORMAT_LARGEST(format)), sb_splat(1e-30f))) + 0xffff) >> 16;
}

SB_FN sb_f sb_scale_of(sb_u code)
{
    return sb_float_of(code << 16);
}

/* How far a drag turns the sideband at u - q, from -1 to 1. Shut terms may lie beyond, and count for nothing. */
SB_FN sb_f sb_drag_share(SB_CONST sb_drag *drag, int degree, sb_ray u, sb_f q_row, sb_f q_column)
{
    const sb_f share = sb_lens_turns(drag->shape, degree, u.row, u.column) -
                       sb_lens_turns(drag->shape, degree, u.row - q_row, u.column - q_column);
    return sb_min(sb_max(share, sb_splat(-1)), sb_splat(1));
}

/* From T_(n-1)(x) and T_n(x) to T_n(x) and T_(n+1)(x). Start with x and 1. */
SB_FN void sb_next_chebyshev(sb_f x, sb_f *earlier, sb_f *current)
{
    const sb_f next = (x + x) * *current - *earlier;
    *earlier = *current;
    *current = next;
}

#endif
