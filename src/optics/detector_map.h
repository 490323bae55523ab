/* Where a detector's pixels lie in the diffraction plane. Gaps that the array leaves out are opened first, and then an
 * elliptical disk is made round. */
#pragma once
#include "base/error.h"

/* Of a disk's long half-axis over its radius. It allows a detector that is binned by four along one axis only. */
#define SB_MOST_STRETCH 2.2

/* A map that keeps areas and turns nothing: it lengthens one axis by exp(s) and shortens the other as much. With the
 * long axis at the azimuth a, the parts are s cos 2a and s sin 2a. */
typedef struct {
    double parts[2];
} sb_stretch;

typedef struct {
    double at[2][2];
} sb_matrix2;

/* What takes a circle to the optics' disk. Unknown values stand for none. */
sb_stretch sb_stretch_of(const sb_optics *optics);
void sb_set_stretch(sb_optics *optics, sb_stretch stretch);
/* The map for a power of 1, and its inverse for -1. */
sb_matrix2 sb_stretch_matrix(sb_stretch stretch, double power);
/* The long half-axis of what it makes of a circle of radius 1. */
double sb_stretch_longest(sb_stretch stretch);
/* About the share by which the half-axes of two disks differ. */
double sb_stretch_apart(sb_stretch a, sb_stretch b);

static inline void sb_transform(const sb_matrix2 *matrix, double point[2])
{
    const double row = point[0], column = point[1];
    for (int axis = 0; axis < 2; axis++)
        point[axis] = matrix->at[axis][0] * row + matrix->at[axis][1] * column;
}

/* A place along one axis of the array, once a gap is put back between the pixel `after_px` and the next. */
double sb_open_gap_px(double place_px, double after_px, double gap_px);
double sb_close_gap_px(double opened_px, double after_px, double gap_px);
/* A pixel's offset from the disk's centre with the gaps put back, as sb_probe.to_scan takes it. */
void sb_pixel_offset(const sb_optics *optics, int row, int column, double offset_px[2]);
/* The way back, in place. */
void sb_offset_to_pixel(const sb_optics *optics, double at_px[2]);
/* Copies all that says where the disk lies on the detector: its scale, centre, ellipse and gaps. */
void sb_optics_copy_disk(sb_optics *optics, const sb_optics *from);
