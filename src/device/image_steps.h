/* Steps from counts to spectra, and from spectra to an image. math/transfer.h has the terms. */
#pragma once
#include "device/count_steps.h"
#include "math/probe.h"

/* Signed indices on the scan's frequency grid, in either half of the plane. */
typedef struct {
    int32_t row, column;
} sb_frequency;

typedef struct {
    const sb_buffer *frequencies; /* sb_frequency[count] */
    size_t count;
} sb_picks;

/* G(q, k): the scan's DFT for each of `count` planes, in the device's own layout, with G(0) set to zero. */
typedef struct {
    sb_buffer planes;
    int scan[2];
    size_t count;
    int format; /* of math/narrow.h, in which float32 is 0. The others serve only images, not scores */
    /* If there are any, a plane holds only these frequencies, as interleaved complex numbers. Such spectra serve only
     * the fit's steps, for the same list. */
    sb_picks picks;
} sb_spectra;

/* Plane i is the sum of the images of pixels[starts[i]] to pixels[starts[i + 1] - 1], or with no `starts` the image of
 * pixels[i]. A pixel is its row-major index on the detector. */
typedef struct {
    const uint32_t *pixels, *starts;
    size_t count;
} sb_plane_list;

/* A pixel's position, from the disk's centre. */
typedef struct {
    float row_px, column_px;
} sb_offset;

/* Where a pixel that is to be left out of the sums is put: too far off to have a sideband. */
static inline sb_offset sb_offset_left_out(double radius_px)
{
    return (sb_offset){(float)(4 * radius_px + 4), 0};
}

/* What a sum's channels gather over the pixels. */
typedef enum {
    SB_SUM_SSB,       /* G conj(gamma) / max(|gamma|, floor) */
    SB_SUM_PHASE,     /* G conj(gamma) */
    SB_SUM_COMPLEX,   /* G conj(gamma); and G conj(lower + upper) */
    SB_SUM_AGREEMENT, /* G conj(gamma); and |gamma|^2 + i |G|^2, where only the sizes of the two parts are kept */
    SB_SUM_OBF,       /* G conj(gamma); and |gamma|^2 */
    SB_SUM_PARALLAX,  /* G exp(-i q . grad chi(u)) */
    SB_SUM_WDD,       /* as SB_SUM_COMPLEX, with the weights of math/wdd.h for the sidebands */
} sb_sum_kind;

static inline int sb_sum_channels(sb_sum_kind kind)
{
    return kind == SB_SUM_SSB || kind == SB_SUM_PHASE || kind == SB_SUM_PARALLAX ? 1 : 2;
}

/* Complex sums over the upsampled frequency grid, in the device's own layout (math/grid.h). */
typedef struct {
    sb_buffer values;
    sb_sum_kind kind;
    int scan[2], upsample;
    float reach;                /* frequencies beyond this, in aperture radii, need not be summed */
    const sb_buffer *wdd_table; /* for SB_SUM_WDD */
} sb_sums;

/* How a channel becomes an image: f is the unnormalised inverse DFT of scale * channel + zero at q = 0. */
typedef struct {
    int channel;
    float scale, zero;
    bool angle; /* the image is the angle of f; otherwise its imaginary part */
} sb_readout;

/* `total` is the sum of G(0). */
static inline sb_readout sb_ssb_readout(double total)
{
    return (sb_readout){.scale = (float)(1 / total), .zero = 1, .angle = true};
}

typedef struct sb_image_steps {
    bool can_pick; /* whether `spectra` follows its output's picks */
    size_t (*plane_bytes)(sb_device *, const int scan[2]);
    /* How many planes to stream at a time, if memory allows. */
    size_t (*batch_planes)(sb_device *, const int scan[2]);
    /* Fills the planes of `out` from `first_plane` on with the spectra of a region, and totals[i] with G(0). */
    sb_status (*spectra)(sb_device *, const sb_store *, sb_region region, sb_plane_list planes, sb_spectra *out,
                         size_t first_plane, double *totals, sb_error *);

    size_t (*sums_bytes)(sb_device *, const sb_sums *shape);
    /* Adds every plane's terms to the sums. The result does not depend on the number of threads. */
    sb_status (*accumulate)(sb_device *, const sb_spectra *, const sb_offset *offsets, const sb_probe *, sb_sums *,
                            sb_error *);
    /* Turns SB_SUM_PHASE or SB_SUM_COMPLEX into i times the least-squares phase (and log-amplitude), in place, solving
     * all aliases of a frequency together. The offsets are those of all pixels summed; see sb_damping(). */
    sb_status (*solve)(sb_device *, const sb_offset *offsets, size_t pixels, const sb_probe *, float damping, sb_sums *,
                       sb_error *);
    /* Turns each channel of SB_SUM_PARALLAX or SB_SUM_WDD, or the first of SB_SUM_OBF, into i times the spectrum of a
     * real image, in place. */
    sb_status (*weigh)(sb_device *, const sb_probe *, sb_sums *, sb_error *);
    /* One channel over the whole output grid, in DFT order, as interleaved complex numbers on the host. The second
     * channel of SB_SUM_COMPLEX must have been solved. */
    sb_status (*unfold)(sb_device *, const sb_sums *, int channel, float *spectrum, sb_error *);
    sb_status (*image)(sb_device *, const sb_sums *, sb_readout readout, float *image, sb_error *);

    /* Gives each plane its own native ssb image, with `zero` at q = 0, and adds those phases to the first row-major
     * float image in `moments` and their squares to the second, of which only the sum counts. */
    sb_status (*phase_moments)(sb_device *, const sb_spectra *, const sb_offset *offsets, const sb_probe *, float zero,
                               sb_buffer *moments, sb_error *);
} sb_image_steps;
