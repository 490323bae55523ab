/* One pass over all spectra with one set of optics: an image, and its scores. */
#pragma once
#include "methods/direct/bright_field.h"
#include "methods/direct/rings.h"
#include "methods/direct/spots.h"
#include "methods/direct/wdd.h"

/* The band of the agreement, in aperture radii. */
#define SB_BAND_LOW 0.13
#define SB_BAND_HIGH 0.6

typedef struct {
    sb_method method;
    int upsample;
    double strength;             /* 0 to choose it from the noise */
    bool agreement, loss, rings; /* which scores to compute */
    const sb_wdd_filter *wdd;    /* for SB_METHOD_WDD */
    sb_spot_samples *spots;      /* to fill along the way; or NULL */
} sb_image_request;

typedef struct {
    sb_device *device;
    sb_sums sums;
    sb_readout readout;
    /* With `rings`, parallax, obf and wdd also make the ssb image, and are judged by that. */
    bool has_ssb;
    sb_sums ssb;
    sb_readout ssb_readout;
    double agreement, loss; /* NaN if not asked for, or if the band is empty */
    double strength;        /* as used; NaN for a method that has none */
    size_t band_count;      /* of frequencies */
    sb_rings rings;
} sb_direct_image;

/* Whether the method solves for the specimen, and so has a strength. */
bool sb_method_is_damped(sb_method method);
/* `optics` must be complete, with a rotation from 0 to 360. Release the image whether or not this fails. */
sb_status sb_direct_image_make(sb_bright_field *bright, const sb_optics *optics, const sb_image_request *request,
                               sb_direct_image *direct, sb_error *err);
/* The images of several sets of optics, in one pass. Release them all whether or not this fails. */
enum { SB_MOST_IMAGES_AT_ONCE = 8 };
sb_status sb_direct_images_make(sb_bright_field *bright, const sb_optics *optics, size_t count,
                                const sb_image_request *request, sb_direct_image *images, sb_error *err);
/* What one image holds on the device. */
size_t sb_direct_image_bytes(const sb_bright_field *bright, const sb_image_request *request);
/* Makes its images those of sb_optics_other_branch(), bit for bit. The loss stays the old branch's. */
void sb_direct_image_change_branch(sb_direct_image *direct);
sb_status sb_direct_image_phase(const sb_direct_image *direct, float *image, sb_error *err);
/* If it `has_ssb`. */
sb_status sb_direct_image_ssb(const sb_direct_image *direct, float *image, sb_error *err);
/* For SB_METHOD_COMPLEX. */
sb_status sb_direct_image_log_amplitude(const sb_direct_image *direct, float *image, sb_error *err);
void sb_direct_image_release(sb_direct_image *direct);
