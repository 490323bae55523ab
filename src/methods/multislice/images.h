/* A solver's state as a result's images. */
#pragma once
#include "methods/multislice/solver.h"

/* The slices' phase in scan axes, over the raster, with the first pixel at its first position. */
typedef struct {
    int size[2], slices, upsample;
    double pixel_A[2], slice_A;
} sb_slice_view;

/* For an upsampling of 0 it takes the least that loses no detail. */
sb_slice_view sb_slice_view_of(const sb_solver *solver, int upsample);
/* Fills [slices][size[0]][size[1]]. */
sb_status sb_sample_slices(const sb_solver *solver, const sb_slice_view *view, float *slices, sb_error *err);
/* The optics, turned into the axes of that view. */
sb_optics sb_optics_in_view(const sb_solver *solver);
/* Adds "probe_modes", their intensities at the specimen's mid-depth with the strongest first, and gives their shares
 * of the beam. */
sb_status sb_add_probe_modes(sb_solver *solver, sb_image_list *images, double *shares, sb_error *err);
/* Adds "position_shifts": how far each probe was from the raster in angstroms, down and then across. */
sb_status sb_add_position_shifts(const sb_solver *solver, sb_image_list *images, double *rms_A, sb_error *err);
