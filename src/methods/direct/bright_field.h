/* The bright-field pixels of a scan, and the way to their spectra: streamed in batches, or kept. */
#pragma once
#include "counts/counts.h"
#include "detector/detector.h"
#include "device/image_steps.h"

typedef struct {
    sb_counts *counts;
    sb_device *device;
    sb_region region;
    double radius_px;
    sb_matrix2 rounding; /* takes an offset to where it would lie if the disk were round */
    double area_px;      /* the sum of A^2 */
    double hole_share;   /* of the disk, left out for want of data */
    sb_noise noise;
    int square_px;
    /* The pixels before `half` and those from it on are the black and the white squares of a chequerboard. */
    size_t count, half;
    uint32_t *pixels;
    sb_offset *offsets;
    double *totals; /* G(0) of each pixel, once it has been through sb_bright_field_pass() */
    bool has_totals;
    sb_spectra *kept; /* slabs, in the pixels' order; or NULL */
    size_t kept_count;
    bool borrows_kept;
} sb_bright_field;

/* `optics` gives the disk. The detector's holes are left out. Release the bright field whether or not this fails. */
sb_status sb_bright_field_of(const sb_detector *measured, sb_region region, const sb_optics *optics,
                             sb_bright_field *bright, sb_error *err);
/* The same for counts without holes. */
sb_status sb_bright_field_open(sb_counts *counts, sb_region region, const sb_optics *optics, const sb_noise *noise,
                               sb_bright_field *bright, sb_error *err);
void sb_bright_field_release(sb_bright_field *bright);
/* Keeps every pixel's spectrum on the device, so that passes read them instead of the counts. See sb_spectra for the
 * format. */
sb_status sb_bright_field_keep_spectra(sb_bright_field *bright, int format, sb_error *err);
size_t sb_bright_field_spectra_bytes(const sb_bright_field *bright, int format);
void sb_bright_field_drop_spectra(sb_bright_field *bright);
/* A subset of about one pixel in `share`, evenly spread, for images without scores. It borrows any kept spectra.
 * Release it whether or not this fails. */
sb_status sb_bright_field_subset(const sb_bright_field *bright, int share, sb_bright_field *thin, sb_error *err);
/* The sum of the totals, less the pedestal. */
double sb_bright_field_total(const sb_bright_field *bright);

typedef struct {
    const char *stage; /* for the progress report; or NULL for none, as in a task */
    /* Gets the spectra of the planes from number `first` on. */
    sb_status (*take)(void *user, const sb_spectra *spectra, size_t first, sb_error *);
    void *user;
    sb_picks picks; /* the only frequencies that `take` reads, if any are listed */
    /* If set, it keeps the batch for later passes like this one, and the caller releases its planes. */
    sb_spectra *kept_batch;
} sb_pass;

/* Takes the bright field's pixels through a pass in order. No batch straddles `half`. */
sb_status sb_bright_field_pass(sb_bright_field *bright, sb_pass pass, sb_error *err);
/* The same for planes that are sums of its pixels. *total becomes their counts, less the pedestal. */
sb_status sb_bright_field_pass_planes(const sb_bright_field *bright, sb_plane_list planes, sb_pass pass, double *total,
                                      sb_error *err);
