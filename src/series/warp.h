/* Moving a scan's image from its own raster to the grid of the series. */
#pragma once
#include "base/host.h"

typedef struct {
    int size[2];
    double pixel_A[2];
    double middle_px[2]; /* of the scan's positions */
    double rim_A;        /* within this of its edges an image is mixed with its other side, and counts less */
} sb_image_grid;

/* Where a scan lies on the specimen, in the axes of the series. */
typedef struct {
    int quarter_turns; /* as in sb_scan_change */
    double shift_A[2]; /* of its middle */
    double drift_A[2]; /* from its first row to its last */
} sb_placement;

typedef struct {
    float *values;
    float *cover; /* 0 outside the scan, and rising across its rim to 1 */
} sb_layer;

sb_status sb_warp(sb_host *host, const sb_image_grid *grid, const sb_placement *placement, const float *image,
                  const sb_layer *warped, sb_error *err);
/* When the scan passed a pixel of the grid, from -0.5 to 0.5, is time[0] row + time[1] column + time[2]. */
void sb_scan_time(const sb_image_grid *grid, const sb_placement *placement, double time[3]);
