/* The grid that waves live on: the detector's own pixels, binned into cells. Its centre may fall between cells, so no
 * pattern is ever resampled. Counts are scaled so that the mean pattern's sum is the number of cells in the disk. */
#pragma once
#include "base/memory.h"
#include "device/multislice_steps.h"
#include "methods/method.h"

typedef struct {
    int side, bin;
    sb_binning binning;
    int first_px[2]; /* of the box of pixels that the binning takes, with any gap between modules put back */
    double center[2], radius;
    double probe_reach;   /* in radii */
    double to_scan[2][2]; /* as in sb_probe, from cells */
    float spread[SB_SPREAD_REACH + 1];

    float *mean;             /* [side][side] */
    float *cells;            /* as in sb_multislice_model */
    bool weak;               /* the specimen scatters so little that the mean pattern is the aperture's */
    double total;            /* of the mean pattern */
    double dark_total;       /* of the background */
    double first_background; /* the share of it that a fit starts with */
    double electron;         /* what one adds to a pattern */
    double noise_error;      /* what noise alone adds to a pattern's error */
} sb_wave_grid;

/* Whether the direct fit explains the scan, so that the specimen is weak and the optics need no second look. */
bool sb_direct_fit_serves(const sb_job *job);
/* The largest bin whose waves still hold a probe that is this far out of focus. */
int sb_wave_bin(const sb_optics *optics, double defocus_nm);
/* The least side that reaches so many semiangles, or the largest that there is. */
int sb_wave_side(const sb_optics *optics, int bin, double reach);
/* The arrays belong to the scope. */
sb_status sb_wave_grid_make(sb_scope *scope, const sb_job *job, const sb_optics *optics, int side, int bin,
                            sb_wave_grid *grid, sb_error *err);
/* Takes the rotation and the mirror from other optics of the same scan. */
void sb_wave_grid_orient(sb_wave_grid *grid, const sb_optics *optics);
/* The array's pixel at a place in the box. For a place in a gap it is one beside that, and *missing is set. */
size_t sb_box_pixel(const sb_job *job, const sb_wave_grid *grid, int row, int column, bool *missing);
/* A cell's frequency, in scan axes and in units of the aperture's radius. */
void sb_cell_frequency(const sb_wave_grid *grid, int cell, double u[2]);
/* Where a place lies among the object's pixels, in the order of sb_placed_pattern's shifts. Places are in scan axes,
 * and in units of the wavelength over the semiangle. */
void sb_place_to_pixels(const sb_wave_grid *grid, const double place[2], double pixels[2]);
