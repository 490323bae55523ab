/* Masks from shapes. */
#include <math.h>

#include "sideband.h"

static bool inside(const sb_shape *shape, double row, double column)
{
    const double squared = row * row + column * column;
    switch (shape->kind) {
    case SB_SHAPE_POINT:
        return row > -0.5 && row <= 0.5 && column > -0.5 && column <= 0.5;
    case SB_SHAPE_RECTANGLE:
        return fabs(row) <= shape->half_size[0] && fabs(column) <= shape->half_size[1];
    case SB_SHAPE_ANNULUS:
        return squared <= shape->radius * shape->radius && squared > shape->inner_radius * shape->inner_radius;
    default:
        return squared <= shape->radius * shape->radius;
    }
}

size_t sb_shape_mask(const sb_shape *shape, const int size[2], uint8_t *mask)
{
    size_t count = 0;
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++)
            count += *mask++ = inside(shape, row - shape->center[0], column - shape->center[1]);
    return count;
}
