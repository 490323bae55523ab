/* Steps that make an image cheaper to redraw: narrow spectra, and sums that serve a whole drag of one lens term.
 *
 * Most ssb terms have one sideband open: they are lone. Adding t radians of a drag's shape to the lens only turns such
 * a term's weight, by t x, where x is its sb_drag_share(). So the sums of the terms times the Chebyshev polynomials
 * T_n(x), the moments, give the lone terms' sum for any small t. The paired terms, whose weights are normalised and can
 * change sign abruptly, are summed afresh. A back end may count some lone terms as paired. */
#pragma once
#include "device/image_steps.h"

typedef struct sb_preview_steps {
    /* For SB_F16, SB_E4M3FN or SB_I8, with the scales. */
    size_t (*plane_bytes)(sb_device *, const int scan[2], int format);
    /* Rounds float32 spectra into the planes of `to` from `first_plane` on. */
    sb_status (*pack)(sb_device *, const sb_spectra *from, sb_spectra *to, size_t first_plane, sb_error *);

    /* Adds the lone terms to the moments: sums of SB_SUM_SSB, with room for SB_DRAG_MOMENTS channels. */
    sb_status (*add_moments)(sb_device *, const sb_spectra *, const sb_offset *offsets, const sb_probe *,
                             const sb_drag *, sb_sums *moments, sb_error *);
    /* Sets the sums to the moments times their factors. */
    sb_status (*blend)(sb_device *, const sb_sums *moments, const sb_blend *, sb_sums *, sb_error *);
    /* Adds the terms that add_moments() leaves out. */
    sb_status (*add_paired)(sb_device *, const sb_spectra *, const sb_offset *offsets, const sb_probe *, sb_sums *,
                            sb_error *);
} sb_preview_steps;
