/* The patterns of a raster of positions, as a wave's cells on the device. They are decoded from the compressed scan as
 * they are asked for, unless all of them take little room. */
#pragma once
#include "methods/multislice/grid.h"

/* Every stride-th position of a part of the scan. Its own are numbered along its rows. */
typedef struct {
    int first[2], size[2], stride[2];
} sb_raster;

typedef struct {
    const sb_job *job;
    const sb_wave_grid *grid;
    sb_raster raster;
    sb_device *device;
    sb_counts *descanned; /* or NULL */
    uint32_t *pixels, *positions;
    size_t pixel_count;
    size_t decoded, slots; /* how many patterns fit in each of the buffers */
    sb_buffer boxes, cells;
    bool all_kept;
} sb_patterns;

/* Release it after a failure too. */
sb_status sb_patterns_open(const sb_job *job, const sb_wave_grid *grid, sb_raster raster, sb_patterns *patterns,
                           sb_error *err);
/* Puts up to `slots` of them in `cells`, until the next call, and sets each pattern's slot. */
sb_status sb_patterns_fetch(sb_patterns *patterns, const uint32_t *numbers, size_t count, sb_placed_pattern *placements,
                            sb_error *err);
/* Whether the frame is neither blank nor a flash. */
bool sb_pattern_is_usable(const sb_patterns *patterns, uint32_t number);
void sb_patterns_release(sb_patterns *patterns);
