/* The part of the spectra that the fit works on: the strongest frequencies of a band. */
#pragma once
#include "methods/direct/fit/cells.h"
#include "methods/direct/fit/ranking.h"

typedef struct sb_scan_set sb_scan_set; /* joint.h */

typedef struct {
    double band[2];         /* in aperture radii */
    size_t most_terms;      /* frequencies times pixels, times scans */
    const sb_scan_set *set; /* whose scans stand in for the bright field's counts; or NULL */
    /* To sample the ranking's cells and as many single pixels, which takes far fewer transforms than all pixels do. Not
     * for a set, or a ranking without binning. */
    bool thinned;
} sb_sampling_plan;

/* Fine frequencies count in these parts of a grid step. */
enum { SB_FINE = 64 };
/* So many of the strongest serve for all of the fit but its last climb. */
enum { SB_COARSE_FREQUENCIES = 320 };

typedef struct {
    const sb_bright_field *bright;
    const sb_ranking *ranking;
    float fine_step[2];        /* in aperture radii */
    size_t band_count;         /* the band's frequencies, in half the plane */
    double floor_power;        /* the ranking's, for pixels that are not binned */
    sb_frequency *frequencies; /* on the grid, the strongest first */
    float *power;              /* that they were ranked by */
    sb_frequency *fine;        /* where their signal truly lies; the samples hold these */
    const sb_scan_set *set;
    size_t scans;       /* 1 without a set */
    sb_samples samples; /* its count is each scan's, and its buffers hold one scan after another */
    double pixel_share; /* of the bright field, what the samples hold: 1 unless they are thinned */
    sb_samples cells;   /* with thinned samples, the first frequencies of all pixels at the ranking's bin */
} sb_sampling;

/* How many frequencies of each scan to take where a single scan would give `count`. */
size_t sb_frequencies_per_scan(const sb_sampling *sampling, size_t count);
/* The optics of one of its scans, in the shared axes. */
sb_optics sb_sampled_optics(const sb_sampling *sampling, size_t scan, const sb_optics *shared);
/* Makes a pass over the counts for some frequencies. Release the samples whether or not this fails. */
sb_status sb_gather(sb_bright_field *bright, const sb_frequency *frequencies, size_t count, sb_samples *samples,
                    sb_error *err);
/* The same for cells, without their offsets. */
sb_status sb_gather_cells(const sb_bright_field *bright, const sb_cells *cells, const sb_frequency *frequencies,
                          size_t count, sb_samples *samples, sb_error *err);
/* The frequencies at which the samples are scored, which are the same in every scan. */
sb_status sb_put_frequencies(sb_device *device, const sb_frequency *frequencies, size_t scans, sb_samples *samples,
                             sb_error *err);
void sb_samples_release(sb_device *device, sb_samples *samples);

/* Makes a pass over the counts. The band must not be empty, and the ranking must outlive the sampling. Release it
 * whether or not this fails. */
sb_status sb_sample(sb_bright_field *bright, const sb_ranking *ranking, const sb_sampling_plan *plan,
                    sb_sampling *sampling, sb_error *err);
void sb_sampling_release(sb_sampling *sampling);

/* The first frequencies of a sampling on a binned detector, which is much cheaper to score. */
typedef struct {
    sb_device *device;
    int bin, side;
    float center_px[2]; /* in cells */
    float *cells;       /* as in sb_search, with all scans of a frequency together */
    sb_samples samples;
} sb_binned;

/* A thinned sampling serves only for its ranking's bin, and up to SB_COARSE_FREQUENCIES. Release the result whether or
 * not this fails. */
sb_status sb_bin(const sb_sampling *sampling, int bin, size_t count, sb_binned *binned, sb_error *err);
void sb_binned_release(sb_binned *binned);
