/* The bright field, binned to squares of pixels. */
#pragma once
#include "base/memory.h"
#include "methods/direct/bright_field.h"

typedef struct {
    int bin, side;
    float center_px[2]; /* the disk's, in cells */
    uint32_t *cell_of;  /* each of the bright field's pixels */
    /* The cells that hold any pixel, and their pixels. The first few are spread evenly over the disk. */
    uint32_t *cells;
    sb_plane_list planes;
    size_t first_few;
} sb_cells;

sb_status sb_lay_cells(const sb_bright_field *bright, int bin, sb_scope *scope, sb_cells *cells, sb_error *err);

/* Of one of the cells that hold pixels, from the disk's centre and in cells. */
static inline sb_offset sb_cell_offset(const sb_cells *cells, size_t plane)
{
    const uint32_t row = cells->cells[plane] / (uint32_t)cells->side,
                   column = cells->cells[plane] % (uint32_t)cells->side;
    return (sb_offset){(float)row - cells->center_px[0], (float)column - cells->center_px[1]};
}

static inline sb_plane_list sb_some_cells(const sb_cells *cells, size_t first, size_t end)
{
    return (sb_plane_list){cells->planes.pixels, cells->planes.starts + first, end - first};
}
