/* Steps that the fit is built from. math/search.h and math/score.h have the terms. */
#pragma once
#include "device/image_steps.h"

enum { SB_SAMPLE_ALIGNMENT = 16 };

/* G at chosen frequencies, for every pixel. */
typedef struct {
    sb_buffer frequencies; /* sb_frequency[count] */
    sb_buffer offsets;     /* float[2][stride]: rows, then columns, in pixels; padding lies outside the aperture */
    sb_buffer values;      /* float[count][2][stride]: real, then imaginary parts; padding is zero */
    size_t count, stride;  /* the stride is a multiple of SB_SAMPLE_ALIGNMENT */
} sb_samples;

/* A defocus and an orientation to try. */
typedef struct {
    float defocus[2]; /* see sb_search_shift() */
    float rotation_turns;
    int32_t flip;
} sb_trial;

/* A search over defocus, astigmatism and orientation, on a binned detector. All arrays are on the host. */
typedef struct {
    const float *cells; /* [frequency][side][side], interleaved complex; zero outside the disk */
    int side;
    float center_px[2], radius_px; /* in cells */
    int map_side;                  /* a power of two, at least `side` and 16 */
    const float (*q)[2];           /* of each frequency, in aperture radii */
    size_t frequency_count;
    const sb_trial *trials;
    size_t trial_count;
    const float (*astigmatisms)[2];
    size_t astigmatism_count;
} sb_search;

typedef struct sb_fit_steps {
    /* Adds |G|^2 of every plane to float power[count], for sb_frequency frequencies[count]. */
    sb_status (*power)(sb_device *, const sb_spectra *, const sb_buffer *frequencies, size_t count, sb_buffer *power,
                       sb_error *);
    /* Copies G of plane i to pixel first_pixel + i of the samples. */
    sb_status (*gather)(sb_device *, const sb_spectra *, sb_samples *, size_t first_pixel, sb_error *);
    /* Fills the host's scores[trial][astigmatism] with the sum over frequencies of |N|^2 / D, read from maps. */
    sb_status (*search)(sb_device *, const sb_search *, float *scores, sb_error *);
    /* Fills the host's scores[probe][count] for the frequencies from `first` on. With no `slopes` only `explained` and
     * `power` are set; lens slopes are set up to each probe's degree. */
    sb_status (*score)(sb_device *, const sb_samples *, size_t first, size_t count, const sb_probe *probes,
                       size_t probe_count, bool slopes, sb_score *scores, sb_error *);
} sb_fit_steps;
