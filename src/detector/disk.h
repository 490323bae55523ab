/* The bright-field disk in a diffraction pattern. It is found by its edge alone, so neither its share of the detector
 * nor what lies inside or around it matters. */
#pragma once
#include "base/host.h"
#include "optics/detector_map.h"

typedef struct {
    const double *values; /* NaN where a pixel is not to be used */
    int size[2];
} sb_pattern;

typedef struct {
    double center_px[2];
    double radius_px;       /* of the circle of the same area; 0 if there is no disk */
    sb_stretch stretch;     /* of that circle */
    double error_px;        /* of the centre along either axis, and of the radius times either part of the stretch */
    bool whole;             /* enough of the outline shows to measure the stretch */
    double edge_px;         /* the edge's height over its steepest slope: about 1.3 when it is sharp */
    double inside, outside; /* the pattern's level on either side of the edge */
} sb_disk;

/* Leaves *disk all zero if the pattern shows none. May be called from a task. */
sb_status sb_disk_find(sb_host *host, const sb_pattern *pattern, sb_disk *disk, sb_error *err);
/* Moves a disk that is right to about a tenth of its radius onto the edge. False if there is no edge. */
bool sb_disk_refine(const sb_pattern *pattern, sb_disk *disk);

/* Bilinear. NaN off the detector, and beside a pixel that is not to be used. */
double sb_pattern_at(const sb_pattern *pattern, double row, double column);
/* How far inside the disk's radius the step of its edge lies. */
double sb_disk_edge_bias_px(const sb_disk *disk);
double sb_disk_longest_px(const sb_disk *disk);
double sb_disk_shortest_px(const sb_disk *disk);
