/* From users' units to the numbers that kernels take. */
#pragma once
#include "base/error.h"
#include "math/probe.h"

/* The lens as real numbers: each term's cosine part and, if m > 0, its sine part. */
enum { SB_LENS_VALUES = 25 };
enum { SB_MOST_UPSAMPLE = 8, SB_MOST_MODES = 32 };

/* Fills what *optics does not know from `other`. */
void sb_optics_fill(sb_optics *optics, const sb_optics *other);
/* The aperture's radius as a spatial frequency. */
double sb_aperture_per_A(const sb_optics *optics);
int sb_auto_upsample(const sb_optics *optics);
/* The depth, as in sb_probe, of a nanometre. */
double sb_depth_per_nm(const sb_optics *optics);
/* The depth that damps the sidebands: the thickness, and a known focal spread as the thickness of the same variance. */
double sb_damping_depth_nm(const sb_optics *optics);
/* Between neighbours on the scan's frequency grid, in aperture radii. */
void sb_frequency_step(const sb_optics *optics, const int scan[2], float step[2]);
/* The same angle, from 0 up to 360. */
double sb_wrap_deg(double angle_deg);

/* Where a term's cosine part lies among the lens values. */
int sb_lens_value_index(int term);
/* The lens values as phases at the aperture's rim, and back. */
void sb_lens_to_rim(const sb_optics *optics, double rim_rad[SB_LENS_VALUES]);
void sb_lens_from_rim(const double rim_rad[SB_LENS_VALUES], sb_optics *optics);
/* Row v is the polynomial, as in sb_probe but in radians, of one radian of lens value v. */
void sb_lens_monomials(double monomials[SB_LENS_VALUES][SB_MONOMIALS]);

/* `optics` must be complete. */
sb_probe sb_probe_from(const sb_optics *optics, const int scan[2]);
/* The lens phase in radians at a point of the aperture, in units of its radius and in scan axes. */
double sb_lens_phase_rad(const sb_probe *probe, double row, double column);
/* Whether the rotation and the mirror are known. */
bool sb_optics_are_oriented(const sb_optics *optics);
