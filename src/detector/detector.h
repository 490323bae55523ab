/* From a scan to counts that are ready for the fit: the disk measured, its drift taken out, and faults reported. */
#pragma once
#include "base/image_list.h"
#include "detector/holes.h"
#include "detector/noise.h"
#include "detector/outline.h"
#include "detector/scan.h"

enum { SB_FRAME_GOOD, SB_FRAME_BLANK, SB_FRAME_FLASH };

typedef struct {
    sb_counts *counts;    /* holds every bright-field pixel: the scan's own, or `descanned` */
    sb_counts *descanned; /* set if drift was taken out or unusable frames were filled */
    sb_region region;

    sb_disk disk;        /* as measured, on the descanned pattern; of radius 0 if none shows */
    sb_outline outline;  /* of that disk */
    sb_drift_fit drift;  /* as measured */
    sb_plane mass_drift; /* of the centre of mass, which a background or a cut-off disk holds back */
    bool drift_removed;
    bool edge_stays; /* the centre of mass drifts, but the disk's edge does not follow it */
    size_t blank_frames, flash_frames;
    sb_noise noise;
    double pedestal_share; /* of `bright`, on average */
    double hole_share;     /* of the bright-field pixels */

    double *pattern; /* the mean, descanned around the disk */
    uint8_t *holes;  /* an SB_HOLE_ kind for each pixel. Those with no data must leave every sum */
    /* For each position. */
    uint8_t *unusable;   /* an SB_FRAME_ kind */
    double *bright;      /* the counts in the disk and its edge */
    double *moves_px[2]; /* of their centre of mass; NaN where there are no counts */
} sb_detector;

/* Loads what is needed, and fills in the disk where *optics, which must have the voltage, semiangle
 * and step, does not know them. Checks the options' region. On failure there is nothing to release. */
sb_status sb_detector_measure(sb_scan *scan, const sb_options *options, sb_optics *optics, sb_detector *measured,
                              sb_error *err);
void sb_detector_release(sb_detector *measured);

/* virtual_images.c: adds "bright_field" and "dark_field" over the region. */
sb_status sb_add_virtual_images(const sb_scan *scan, const sb_detector *measured, const double step_A[2],
                                sb_image_list *images, sb_error *err);
/* Gives values that are not finite the mean of the rest, so that blank frames do not set the contrast. */
void sb_fill_unknown(float *values, size_t count);
