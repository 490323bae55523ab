/* Scans with known answers, by multislice. The same settings give the same counts. */
#ifndef SIDEBAND_SIMULATE_H
#define SIDEBAND_SIMULATE_H

#include "images.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    SB_SPECIMEN_CRYSTAL,
    SB_SPECIMEN_AMORPHOUS,
    SB_SPECIMEN_PARTICLES,
    SB_SPECIMEN_VACUUM,
    SB_SPECIMEN_HONEYCOMB,
    SB_SPECIMEN_OXIDE /* the crystal, with peak_rad for each unit cell of its depth */
} sb_specimen;

/* Start from a preset, then change fields or call sb_simulation_set(). */
typedef struct {
    sb_optics optics; /* an unknown centre and detector step are chosen to suit the detector */
    int scan[2], detector[2];
    sb_type type; /* SB_UINT8, SB_UINT16 or SB_UINT32; or, in memory, SB_FLOAT32 for expected counts without noise */
    sb_specimen specimen;
    double peak_rad;                  /* the projected phase of the heaviest column of atoms */
    double electrons;                 /* in a pattern */
    double background;                /* stray counts in every pixel */
    double descan_px[2][2];           /* the pattern's move from the first to the last scan row, and scan column */
    int flagged_pixels, stuck_pixels; /* how many: in the file's mask, and in no mask */
    int tile;                         /* the specimen repeats after this many steps, with fresh noise; 0 for never */
    int seed;
    int noise_seed;  /* gives other noise and jitter, on the same specimen and detector */
    double source_A; /* the source's full width at half maximum. The focal spread is among the optics */
    double sharing;  /* the chance that each of a pixel's four neighbours counts its electron too */
    int pedestal;    /* added to every pixel, with no noise */
    /* The probe's errors of place. Pairs are along scan rows and columns. */
    double origin_A[2];            /* moves the whole scan over the specimen */
    double scan_drift_A[2];        /* from the first position to the last, and zero midway */
    double flyback_lag_A;          /* at the start of each row */
    double jitter_A, row_jitter_A; /* standard deviations, of each position and of each row */
} sb_simulation;

/* "small" (or NULL), "medium" or "standard". */
SB_API sb_status sb_simulation_preset(const char *name, sb_simulation *simulation, sb_error *err);
/* Describes the settings in turn; NULL past the last. Set them in this order, so that each wins over a calibration. */
SB_API const sb_option *sb_simulation_option_at(size_t index);
/* Takes one of those, which are options of `sideband simulate`, by its name without the dashes. */
SB_API sb_status sb_simulation_set(sb_simulation *simulation, const char *name, const char *value, sb_error *err);
/* The true optics, complete. */
SB_API sb_optics sb_simulation_optics(const sb_simulation *simulation);

/* Writes X_master.h5 with its data files and sidecar, as an Arina does, and the true optics as X_truth.json. */
SB_API sb_status sb_simulate_file(sb_context *context, const sb_simulation *simulation, const sb_target *master,
                                  sb_error *err);
/* Fills [scan row][scan column][detector row][detector column], of the simulation's type. */
SB_API sb_status sb_simulate_counts(sb_context *context, const sb_simulation *simulation, void *frames, sb_error *err);
/* The specimen's projected phase in radians, from the origin, on the grid of an image with this upsampling. */
SB_API sb_status sb_simulate_phase(sb_context *context, const sb_simulation *simulation, int upsample, float *phase,
                                   sb_error *err);

#ifdef __cplusplus
}
#endif

#endif
