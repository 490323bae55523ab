#include "methods/direct/fit/cells.h"

#include <math.h>

enum { FEW_ONE_IN = 8 };
static const char WHAT[] = "the binned detector";

static bool is_among_first(const sb_cells *g, uint32_t cell)
{
    return (cell / (uint32_t)g->side * 3 + cell % (uint32_t)g->side) % FEW_ONE_IN == 0;
}

static sb_status list_planes(const sb_bright_field *bright, sb_scope *scope, sb_cells *g, sb_error *err)
{
    const size_t squares = (size_t)g->side * (size_t)g->side;
    uint32_t *sizes = NULL, *next = NULL, *starts = NULL, *pixels = NULL;
    size_t used = 0;
    SB_NEW_IN(g->cells, scope, squares, WHAT, err);
    SB_NEW_IN(sizes, scope, squares, WHAT, err);
    SB_NEW_IN(next, scope, squares, WHAT, err);
    SB_NEW_IN(starts, scope, squares + 1, WHAT, err);
    SB_NEW_IN(pixels, scope, bright->count, WHAT, err);
    for (size_t i = 0; i < bright->count; i++)
        sizes[g->cell_of[i]]++;
    for (int first = 1; first >= 0; first--) {
        g->first_few = used;
        for (uint32_t cell = 0; cell < squares; cell++)
            if (sizes[cell] && is_among_first(g, cell) == first) {
                next[cell] = starts[used];
                starts[used + 1] = starts[used] + sizes[cell];
                g->cells[used++] = cell;
            }
    }
    for (size_t i = 0; i < bright->count; i++)
        pixels[next[g->cell_of[i]]++] = bright->pixels[i];
    g->planes = (sb_plane_list){pixels, starts, used};
    return SB_OK;
}

sb_status sb_lay_cells(const sb_bright_field *bright, int bin, sb_scope *scope, sb_cells *cells, sb_error *err)
{
    sb_cells *g = cells;
    *g = (sb_cells){.bin = bin};
    float corner_px[2] = {INFINITY, INFINITY}, width_px = 0;
    for (size_t i = 0; i < bright->count; i++) {
        corner_px[0] = fminf(corner_px[0], bright->offsets[i].row_px);
        corner_px[1] = fminf(corner_px[1], bright->offsets[i].column_px);
    }
    for (size_t i = 0; i < bright->count; i++)
        width_px = fmaxf(width_px,
                         fmaxf(bright->offsets[i].row_px - corner_px[0], bright->offsets[i].column_px - corner_px[1]));
    g->side = (int)lroundf(width_px) / bin + 1;
    SB_NEW_IN(g->cell_of, scope, bright->count, WHAT, err);
    for (size_t i = 0; i < bright->count; i++)
        g->cell_of[i] = (uint32_t)(lroundf(bright->offsets[i].row_px - corner_px[0]) / bin * g->side +
                                   lroundf(bright->offsets[i].column_px - corner_px[1]) / bin);
    for (int axis = 0; axis < 2; axis++)
        g->center_px[axis] = -(corner_px[axis] + (float)(bin - 1) / 2) / (float)bin;
    return list_planes(bright, scope, g, err);
}
