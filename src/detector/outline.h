/* What the disk's outline shows beyond an ellipse: gaps between modules that the array leaves out, which push the parts
 * of the disk together, or a shape that nothing here explains. */
#pragma once
#include "detector/disk.h"

typedef struct {
    double gap_px[2], gap_after_px[2]; /* as in sb_optics; zero if there is none */
    double center_px[2], radius_px;    /* of the disk with those gaps put back */
    bool misshapen;                    /* neither that nor an ellipse fits */
} sb_outline;

/* A gap is sought in a disk of the `expected` shape. */
sb_outline sb_outline_examine(const sb_pattern *pattern, const sb_disk *disk, sb_stretch expected);
