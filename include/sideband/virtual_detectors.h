/* Virtual detectors. Masks hold a byte for each pixel or position, non-zero inside. */
#ifndef SIDEBAND_VIRTUAL_DETECTORS_H
#define SIDEBAND_VIRTUAL_DETECTORS_H

#include "scan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Brings the whole scan into memory, compressed. The calls below do so themselves when it has not been done. */
SB_API sb_status sb_scan_load(sb_scan *scan, sb_error *err);
/* The sum over the masked detector pixels at each position: uint64 for unsigned counts, int64 for signed ones and
 * double for floats. A mask close to the last one costs only the pixels that differ. */
SB_API sb_status sb_scan_detector_sum(sb_scan *scan, const uint8_t *detector_mask, void *image, sb_error *err);
/* The mean pattern of the masked positions, or of all for NULL; updated likewise. */
SB_API sb_status sb_scan_mean_pattern(sb_scan *scan, const uint8_t *scan_mask, double *pattern, sb_error *err);
SB_API sb_status sb_scan_pattern(sb_scan *scan, int row, int column, double *pattern, sb_error *err);
/* Each position's centre of mass over the masked pixels, or over all for NULL. NaN where they sum to zero.
 * It too is updated from the last mask. */
SB_API sb_status sb_scan_center_of_mass(sb_scan *scan, const uint8_t *detector_mask, double *row_px, double *column_px,
                                        sb_error *err);
/* The same as the beam's deflection from the disk's centre, in scan axes and mrad. The optics need the rotation and the
 * mirror. A centre or detector step that they lack is measured. */
SB_API sb_status sb_scan_deflection(sb_scan *scan, const uint8_t *detector_mask, const sb_optics *optics,
                                    double *row_mrad, double *column_mrad, sb_error *err);

typedef enum {
    SB_COM_SIZE, /* the length of the next two */
    SB_COM_ROW,
    SB_COM_COLUMN,
    SB_COM_DIVERGENCE,
    SB_COM_INTEGRAL, /* iCoM */
    SB_COM_IMAGES
} sb_com_image;

/* Fills SB_COM_IMAGES images of the scan's size from that deflection, less the plane that fits it best, which takes out
 * the disk's drift. It makes do with any optics: an unknown rotation is 0. They are in mrad, mrad an angstrom and
 * radians if it sets `*calibrated`, which needs the voltage, the scan step and an angular scale; else in pixels and
 * scan steps. */
SB_API sb_status sb_scan_com_images(sb_scan *scan, const uint8_t *detector_mask, const sb_optics *optics, float *images,
                                    bool *calibrated, sb_error *err);
/* Finds the bright-field disk in the mean pattern. */
SB_API sb_status sb_scan_find_disk(sb_scan *scan, double center_px[2], double *radius_px, sb_error *err);

/* The optics of sb_scan_settings(). With no semiangle the disk cannot give the detector step, so the file's stands in,
 * or else the calibration's. */
SB_API sb_optics sb_scan_optics(const sb_scan *scan, const sb_options *options);

typedef enum { SB_SHAPE_POINT, SB_SHAPE_DISK, SB_SHAPE_ANNULUS, SB_SHAPE_RECTANGLE } sb_shape_kind;

/* In pixels or scan steps, whose centres are whole numbers. A point is the nearest pixel. A disk holds those at most
 * `radius` away, and an annulus is that disk less the disk of `inner_radius`. A rectangle includes its edges. */
typedef struct {
    sb_shape_kind kind;
    double center[2], radius, inner_radius, half_size[2];
} sb_shape;

/* Fills a mask of the given size, and returns how many pixels are inside. */
SB_API size_t sb_shape_mask(const sb_shape *shape, const int size[2], uint8_t *mask);
/* Puts a disk or annulus on the scan's detector. A centre of NaN becomes the bright-field disk's, and with `in_mrad`
 * the radii become pixels. */
SB_API sb_status sb_scan_place_shape(sb_scan *scan, const sb_options *options, bool in_mrad, sb_shape *shape,
                                     sb_error *err);
/* Reads a 2-D .npy of booleans, or of zeros and ones, which must have the given size. */
SB_API sb_status sb_mask_load(sb_context *context, const char *path, const int size[2], uint8_t *mask, sb_error *err);
/* The detector of a result's "bright_field", which is the disk with its blurred edge, or of its "dark_field", which is
 * all the rest. */
SB_API sb_status sb_scan_field_shape(sb_scan *scan, bool dark, sb_shape *shape, sb_error *err);
/* As sb_shape_mask(), on the scan's detector. Those two shapes, while they are unchanged, also follow the disk's drift
 * over the scan, so that they hold exactly the result's pixels. */
SB_API size_t sb_scan_shape_mask(const sb_scan *scan, const sb_shape *shape, uint8_t *mask);

#ifdef __cplusplus
}
#endif

#endif
