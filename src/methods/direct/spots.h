/* Spots of the scan's Fourier transform: G over the detector, beside the model's. */
#pragma once
#include "methods/direct/fit/sampling.h"

enum { SB_REPORTED_SPOTS = 3, SB_SPOT_REACH = 4, SB_MOST_SPOTS = (2 * SB_SPOT_REACH + 1) * (2 * SB_SPOT_REACH + 1) };

/* Lists the strongest frequencies that stand out, no two of them on one peak, and returns how many there are. */
size_t sb_strongest_spots(const sb_ranking *ranking, sb_frequency spots[SB_REPORTED_SPOTS]);

/* G at a few frequencies, for every bright-field pixel. All zero is empty. */
typedef struct {
    const sb_bright_field *bright;
    sb_frequency frequencies[SB_MOST_SPOTS]; /* they may lie beyond the scan's Nyquist frequency */
    sb_samples samples;
    float *values; /* as in sb_samples */
} sb_spot_samples;

/* Prepares for a pass over the bright field. Release the samples whether or not this fails. */
sb_status sb_spot_samples_open(const sb_bright_field *bright, const sb_frequency *frequencies, size_t count,
                               sb_spot_samples *spots, sb_error *err);
/* The `take` of that pass, for an sb_spot_samples. The spectra must be float32. */
sb_status sb_spot_samples_take(void *spots, const sb_spectra *spectra, size_t first, sb_error *err);
/* Fills the values, once the pass is over. */
sb_status sb_spot_samples_finish(sb_spot_samples *spots, sb_error *err);
void sb_spot_samples_release(sb_spot_samples *spots);

/* The index of the frequency that the optics explain best. */
size_t sb_best_spot(const sb_spot_samples *spots, const sb_optics *optics);
/* A coarse scan folds several frequencies onto one. Moves each spot to the one that the optics explain best. */
void sb_unfold_spots(sb_spot_samples *spots, const sb_optics *optics);
/* The caller frees spot->maps.values with sb_free(). */
sb_status sb_spot_compare(const sb_spot_samples *spots, size_t index, const sb_optics *optics, sb_spot *spot,
                          sb_error *err);
