#include "optics/detector_map.h"

#include <math.h>

#include "base/numbers.h"

sb_stretch sb_stretch_of(const sb_optics *optics)
{
    if (!(optics->ellipticity > 0))
        return (sb_stretch){0};
    const double size = atanh(optics->ellipticity / 2);
    const double angle_rad = isnan(optics->long_axis_deg) ? 0 : 2 * optics->long_axis_deg * SB_RAD_PER_DEG;
    return (sb_stretch){{size * cos(angle_rad), size * sin(angle_rad)}};
}

void sb_set_stretch(sb_optics *optics, sb_stretch stretch)
{
    const double size = hypot(stretch.parts[0], stretch.parts[1]);
    optics->ellipticity = size > 0 ? 2 * tanh(size) : NAN;
    optics->long_axis_deg = size > 0 ? atan2(stretch.parts[1], stretch.parts[0]) / 2 / SB_RAD_PER_DEG : NAN;
}

sb_matrix2 sb_stretch_matrix(sb_stretch stretch, double power)
{
    const double size = hypot(stretch.parts[0], stretch.parts[1]);
    const double even = cosh(power * size), odd = size > 0 ? sinh(power * size) / size : 0;
    return (sb_matrix2){{{even + odd * stretch.parts[0], odd * stretch.parts[1]},
                         {odd * stretch.parts[1], even - odd * stretch.parts[0]}}};
}

double sb_stretch_longest(sb_stretch stretch)
{
    return exp(hypot(stretch.parts[0], stretch.parts[1]));
}

double sb_stretch_apart(sb_stretch a, sb_stretch b)
{
    return hypot(a.parts[0] - b.parts[0], a.parts[1] - b.parts[1]);
}

double sb_open_gap_px(double place_px, double after_px, double gap_px)
{
    return gap_px > 0 ? place_px + gap_px * fmin(1, fmax(0, place_px - after_px)) : place_px;
}

double sb_close_gap_px(double opened_px, double after_px, double gap_px)
{
    return gap_px > 0 ? opened_px - gap_px * fmin(1, fmax(0, (opened_px - after_px) / (1 + gap_px))) : opened_px;
}

void sb_pixel_offset(const sb_optics *optics, int row, int column, double offset_px[2])
{
    for (int axis = 0; axis < 2; axis++) {
        const double after_px = optics->gap_after_px[axis], gap_px = optics->gap_px[axis];
        offset_px[axis] = sb_open_gap_px(axis ? column : row, after_px, gap_px) -
                          sb_open_gap_px(optics->center_px[axis], after_px, gap_px);
    }
}

void sb_offset_to_pixel(const sb_optics *optics, double at_px[2])
{
    for (int axis = 0; axis < 2; axis++) {
        const double after_px = optics->gap_after_px[axis], gap_px = optics->gap_px[axis];
        at_px[axis] =
            sb_close_gap_px(at_px[axis] + sb_open_gap_px(optics->center_px[axis], after_px, gap_px), after_px, gap_px);
    }
}

void sb_optics_copy_disk(sb_optics *optics, const sb_optics *from)
{
    optics->detector_step_mrad = from->detector_step_mrad;
    optics->ellipticity = from->ellipticity;
    optics->long_axis_deg = from->long_axis_deg;
    for (int axis = 0; axis < 2; axis++) {
        optics->center_px[axis] = from->center_px[axis];
        optics->gap_px[axis] = from->gap_px[axis];
        optics->gap_after_px[axis] = from->gap_after_px[axis];
    }
}
