/* A small scan of random counts on a device, with its spectra in double precision. */
#pragma once
#include "methods/direct/bright_field.h"
#include "support/reference.h"

typedef struct {
    sb_optics optics;
    int scan[2];
    uint16_t *frames;
    sb_reader *reader;
    sb_counts *counts;
    sb_bright_field bright;
    double complex *spectra; /* [the field's pixel][row][column], G(0) included */
    double complex *k;       /* of each of those pixels */
} random_scan;

/* Optics with lens terms up to an order, of about a radian each at the rim, and a tilted specimen if thick. */
sb_optics random_optics(uint64_t seed, int order, bool thick);
/* The spectra are those of the region, which lies `margin` positions inside the stored scan. With an odd
 * margin the counts exceed a byte. */
random_scan random_scan_open(sb_device *device, const sb_optics *optics, int rows, int columns, int margin);
/* The same on top of a disk of so many counts a pixel. */
random_scan random_scan_with_disk(sb_device *device, const sb_optics *optics, int rows, int columns, int margin,
                                  int disk_counts);
void random_scan_close(random_scan *scan);
