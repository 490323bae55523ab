/* The method in plain double precision, term by term, sharing no code with the library. */
#pragma once
#include <complex.h>

#include "sideband.h"

/* In place and unnormalised; `sign` is -1 for the forward transform. */
void reference_dft2(double complex *values, const int size[2], int sign);

/* Frequencies are row + i column, in 1/angstrom. */
double complex reference_pixel_k(const sb_optics *optics, double row_px, double column_px);
double complex reference_q(const sb_optics *optics, const int scan[2], int upsample, int row, int column);
double reference_aperture(const sb_optics *optics, double complex k);
double reference_chi(const sb_optics *optics, double complex k);
/* The lower sideband for a sign of -1, the upper one for 1. */
double complex reference_sideband(const sb_optics *optics, double complex q, double complex k, int sign);
double complex reference_gamma(const sb_optics *optics, double complex q, double complex k);
/* The rms difference of two probes' phases over the aperture, less piston and ramps. */
double reference_probe_error_rad(const sb_optics *a, const sb_optics *b);
/* The rms difference of an image from another, as a share of the other's deviation. */
double relative_error(const float *image, const float *wanted, size_t count);
/* Evenly spread. The caller frees them. */
float *random_floats(size_t count, double low, double high, uint64_t *seed);
