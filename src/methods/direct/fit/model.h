/* What the fit varies, and how far apart two settings are. */
#pragma once
#include "optics/optics.h"

/* After the lens values, in radians at the rim: the rotation in radians, the depth and tilt as in sb_probe, and the log
 * of a stretch of all frequencies. The stretch stands for a wrong scan step, and keeps the image shifts as they are. */
enum { SB_ROTATION = SB_LENS_VALUES, SB_DEPTH, SB_TILT, SB_STRETCH = SB_TILT + 2, SB_VALUES };

typedef struct {
    double x[SB_VALUES];
    int flip;
    double explained; /* its latest score */
} sb_model;

/* A bit for each value that may change. */
typedef uint32_t sb_free_mask;
#define SB_FREE(value) ((sb_free_mask)1 << (value))
#define SB_FREE_LENS (SB_FREE(SB_LENS_VALUES) - 1)
#define SB_FREE_SPECIMEN (SB_FREE(SB_DEPTH) | SB_FREE(SB_TILT) | SB_FREE(SB_TILT + 1))

/* The rotation, and the lens values up to an order. */
sb_free_mask sb_free_up_to(int order);

/* What stays fixed through a fit. */
typedef struct {
    sb_optics microscope;
    int scan[2];
    double monomials[SB_LENS_VALUES][SB_MONOMIALS];
    /* Mean products, over the aperture, of the lens values' gradients and of their phases. What would only shift the
     * image is left out of both. */
    double gradients[SB_LENS_VALUES][SB_LENS_VALUES], phases[SB_LENS_VALUES][SB_LENS_VALUES];
} sb_fit_geometry;

void sb_fit_geometry_init(sb_fit_geometry *geometry, const sb_optics *microscope, const int scan[2]);
sb_model sb_model_from(const sb_optics *optics);
sb_optics sb_model_optics(const sb_fit_geometry *geometry, const sb_model *model);
sb_model sb_model_other_branch(const sb_fit_geometry *geometry, const sb_model *model);
/* The rms phase over the aperture of a difference in lens values. */
double sb_probe_rms_rad(const sb_fit_geometry *geometry, const double *difference);

/* Directions in which to move the free values. A unit step along any of them costs about as much agreement as a radian
 * of defocus, and they hardly interact, so that a climb can start as if the summit were round. */
typedef struct {
    int count;
    double steps[SB_VALUES][SB_VALUES];
} sb_basis;

sb_basis sb_basis_at(const sb_fit_geometry *geometry, const sb_model *model, sb_free_mask free_mask);
sb_model sb_model_moved(const sb_model *model, const sb_basis *basis, const double *along, double scale);
/* Takes the depth, and the lens values that are not free, from `fixed`, and makes up for that with the free ones as
 * well as they can.
 */
sb_model sb_model_project(const sb_fit_geometry *geometry, const sb_model *model, sb_free_mask free_mask,
                          const sb_model *fixed);
