/* Aligning the scans' images, judging them, and summing them. */
#pragma once
#include "base/spool.h"
#include "series/correlate.h"

typedef enum {
    SB_SCAN_USED,
    SB_SCAN_UNREADABLE, /* it has no image */
    SB_SCAN_UNMATCHED,  /* its image matches the others' nowhere, so it has no place */
    SB_SCAN_SPOILT,     /* it is far weaker or noisier than the first scans */
    SB_SCAN_DAMAGED,    /* it is far weaker, and so are all after it */
} sb_scan_state;

typedef struct {
    /* Given. */
    sb_scan_state state;
    double weight;          /* its dose, in any unit */
    bool twin_fits;         /* it may have been turned by half a turn more, with its phase negated */
    bool refocused;         /* its contrast may rightly differ from the others' */
    sb_placement placement; /* the turn is given, and the rest found */
    /* Found. */
    bool took_twin;
    sb_match match;
    double sigma_A[2], drift_sigma_A[2];
    double signal, signal_sigma; /* its contrast along the first scans', as a share of theirs */
    double noise;                /* the power of the rest, over the reference's */
} sb_aligned_scan;

static inline bool sb_has_place(const sb_aligned_scan *scan)
{
    return scan->state != SB_SCAN_UNREADABLE && scan->state != SB_SCAN_UNMATCHED;
}

typedef struct {
    /* Given. */
    sb_device *cpu;
    sb_image_grid grid;
    double aperture_per_A;
    double duty; /* the time that an image spans, over that from one scan to the next */
    bool keep_all;
    const sb_spool *images;
    sb_aligned_scan *scans; /* as many */
    /* Found. */
    bool aligned;     /* if not, too few scans match, and they are summed as they lie */
    bool by_lattice;  /* only the expectation of a steady drift chose some scan's lattice vector */
    bool near_rival;  /* and the drift is so fast that another vector is about as likely */
    bool turned;      /* the scans run in different directions, and so show their drift themselves */
    double closure_A; /* the rms by which the shifts within triples of scans fail to add up; NaN if none was measured */
} sb_alignment;

/* Fills the mean of the scans that are used, and the share of it that every second one gives. Replaces each image with
 * the aligned one. */
sb_status sb_align(sb_alignment *alignment, float *mean, float *half, sb_error *err);
/* The host memory that this takes. */
double sb_align_bytes(const int size[2]);
