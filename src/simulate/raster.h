/* Where the probe really lands: the raster, with its origin, drift, flyback lag and jitter. */
#pragma once
#include "sideband.h"

/* How far the probe can lie from its place on a perfect raster that starts at 0, along either axis. */
double sb_raster_reach_A(const sb_simulation *simulation);
/* That error at one scan position, along scan rows and columns. */
void sb_raster_error(const sb_simulation *simulation, size_t row, size_t column, double error_A[2]);
