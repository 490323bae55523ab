/* Where the probe was, in sb_place_to_pixels()'s units and from the raster's middle. A place is the raster's, distorted
 * as a whole, plus offsets for its row (jitter), its column (flyback) and itself. Faint patterns barely move their own
 * places, but a row's or a column's together still do. */
#pragma once
#include "methods/multislice/patterns.h"

typedef struct {
    int size[2];
    double step[2];
    float (*offsets)[2]; /* for each position, then each row, then each column */
    size_t offset_count;
} sb_positions;

/* The offsets belong to the scope. */
sb_status sb_positions_make(sb_scope *scope, sb_raster raster, const sb_optics *optics, sb_positions *positions,
                            sb_error *err);
void sb_nominal_place(const sb_positions *positions, uint32_t number, double place[2]);
/* `distortion` is a matrix less the identity, by rows. */
void sb_place_of(const sb_positions *positions, const double distortion[4], uint32_t number, double place[2]);
/* Moves one by a damped Newton step. `electron` is the likelihood's unit. */
void sb_positions_learn(sb_positions *positions, uint32_t number, const double slope[2], double curvature,
                        double electron);
/* Hands what a row or a column has in common over to it, and takes away what all have. */
void sb_positions_pool(sb_positions *positions);

/* The turn and scale that take the nominal rows onto the refined ones. Drift and flyback hardly affect them. */
typedef struct {
    double cosine, sine; /* each times the scale */
    double offset[2];
} sb_scan_frame;

sb_scan_frame sb_scan_frame_of(const sb_positions *positions, const double distortion[4]);
