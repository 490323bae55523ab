/* The optics as kernels take them. Shared with GPU code, so it holds only 4-byte fields.
 *
 * Frequencies are in scan axes and in units of the aperture's radius: u for a detector pixel, q for the specimen. */
#ifndef SB_MATH_PROBE_H
#define SB_MATH_PROBE_H

#define SB_MAX_DEGREE 6
#define SB_MONOMIALS 25
/* Where the coefficient of row^i column^j lies, for 2 <= i + j <= SB_MAX_DEGREE. Lower degrees come first. */
#define SB_MONOMIAL(i, j) (((i) + (j)) * ((i) + (j) + 1) / 2 + (j)-3)

typedef struct {
    float to_scan[2][2];            /* takes a pixel's offset from the disk's centre to u */
    float radius_px;                /* the aperture's edge is one pixel wide */
    float frequency_step[2];        /* q between neighbours on the scan's grid */
    float lens_turns[SB_MONOMIALS]; /* chi / 2 pi, as a polynomial in u */
    int degree;                     /* above it all coefficients are zero */
    float depth;                    /* thickness * semiangle^2 / wavelength; 0 for a thin specimen */
    float tilt[2];                  /* in semiangles */
} sb_probe;

/* A drag adds a growing multiple of this polynomial to the lens. Its values over the aperture span a range of 1. */
typedef struct {
    float shape[SB_MONOMIALS];
    int degree;
} sb_drag;

#define SB_DRAG_MOMENTS 8

/* A complex factor for each of a drag's moments. */
typedef struct {
    float re[SB_DRAG_MOMENTS], im[SB_DRAG_MOMENTS];
} sb_blend;

/* What the fit learns from one frequency. Slopes are those of `explained`. */
typedef struct {
    float explained; /* |N|^2 / D, or 0 where D is 0 */
    float power;     /* the sum of |G|^2 */
    float by_lens[SB_MONOMIALS];
    float by_depth;
    float by_tilt[2];
    float by_frequency[2];
} sb_score;

#endif
