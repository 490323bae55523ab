/* How the disk moves over the detector as the probe scans. */
#pragma once
#include "detector/disk.h"

/* A detector position that is linear in the scan position. */
typedef struct {
    double middle_px[2];   /* at the middle of the scan */
    double along_px[2][2]; /* [scan axis][detector axis]: the move from the first row or column to the last */
} sb_plane;

/* A detector position seen at a place in the scan, whose axes run from -1/2 to 1/2. */
typedef struct {
    double place[2], at_px[2];
} sb_sighting;

/* The pixels that a circle covers as its centre follows a plane. */
typedef struct {
    sb_plane path;
    double radius_px; /* 0 for none */
} sb_footprint;

double sb_scan_place(double index, int size);
double sb_plane_at(const sb_plane *plane, const double place[2], int axis);
/* How far the plane strays from its middle, at the scan's corners. */
double sb_plane_reach_px(const sb_plane *plane);
/* Least squares. */
sb_plane sb_plane_fit(const sb_sighting *sightings, size_t count);
double sb_plane_miss_px(const sb_plane *plane, const sb_sighting *sighting);

sb_footprint sb_circle(const double center_px[2], double radius_px);
/* Sets the mask inside the footprint, and leaves the rest as it is. */
void sb_footprint_mark(const sb_footprint *footprint, const int size[2], uint8_t *mask);

typedef struct {
    sb_plane plane;
    double uneven_px; /* the root mean square of the long-range moves that the plane and noise leave unexplained */
    double error_px;  /* of the plane's reach */
    bool planar;      /* if not, the plane has the slope that most of the scan shows, and so ignores steps and bumps */
    bool wanders;     /* those long-range moves outweigh the short-range ones of atoms and noise */
} sb_drift_fit;

/* Fits maps of the disk's position, which are NaN where it is unknown. */
sb_drift_fit sb_drift_fit_maps(double *const maps_px[2], const int scan[2]);
/* Turns a fit of the centre of mass within `window` into one of the pattern itself, which moves further if there is a
 * background or the detector cuts off the disk. */
void sb_drift_from_mass(const sb_pattern *mean, const uint8_t *window, sb_drift_fit *fit);
