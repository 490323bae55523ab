/* Cross-correlation that is not fooled by a lattice. One map is of all detail, and finds the shifts at which two images
 * match. The other leaves the lattice's reflections out, and so tells which of those shifts is the true one. */
#pragma once
#include "base/memory.h"
#include "device/device.h"
#include "series/warp.h"

typedef struct {
    sb_device *cpu;
    const sb_image_grid *grid;
    double aperture_per_A;
    float *power;    /* of each frequency: the images' sum, until the weights are made, and then its ring's median */
    float *weights;  /* of each frequency, for both maps in turn */
    float *maps;     /* of each shift, both maps in turn, in standard deviations of chance */
    float *spectrum; /* scratch */
} sb_correlator;

/* Fill in the first three members before. */
sb_status sb_correlator_open(sb_correlator *correlator, sb_scope *scope, sb_error *err);
/* Show it each image, and then have it make its weights. */
sb_status sb_correlator_learn(sb_correlator *correlator, const sb_layer *image, sb_error *err);
sb_status sb_correlator_make_weights(sb_correlator *correlator, size_t images, sb_error *err);

/* Fills the maps. */
sb_status sb_correlate(sb_correlator *correlator, const sb_layer *image, const sb_layer *reference, sb_error *err);
/* The image with each frequency weighted as for the first map. */
sb_status sb_matched_filter(sb_correlator *correlator, const sb_layer *image, float *filtered, sb_error *err);

typedef struct {
    double move_A[2]; /* to add to the image's shift */
    double sigmas;    /* of the match */
    bool by_lattice;  /* other shifts match as well, and only the expectation chose this one */
    double rival_A;   /* the shortest move of those others */
} sb_match;

/* The likeliest peak of the maps, where a move of zero or of `other_A` is expected. */
sb_match sb_best_match(const sb_correlator *correlator, const double other_A[2]);
