/* Brief fits on a small part of the scan, by which starts and settings are compared. */
#pragma once
#include "methods/multislice/pace.h"

/* A gap between slices, in wavelengths over the squared semiangle, that roughly keeps up with the waves. */
#define SB_TRIAL_GAP 0.6
enum { SB_JITTER_PASSES = 4, SB_STRIP_PASSES = 2, SB_DRIFT_PASSES = SB_JITTER_PASSES + 3 * SB_STRIP_PASSES };
enum { SB_MODE_TRIALS = 2, SB_MODE_TRIAL_PASSES = 2 };
enum { SB_MOST_TRIALS = 64, SB_STRIP_ROWS = 96, SB_STRIP_COLUMNS = 16 };

typedef struct {
    sb_geometry geometry;     /* to start from, and then as found */
    int modes;                /* 0 for the usual */
    bool turned;              /* onto the other branch than the direct fit's */
    double unexplained, cost; /* the second with a penalty for slices */
    double skewness;          /* of the summed phase */
    double fitted_error;      /* the mean over its last pass */
} sb_trial_fit;

/* The trials that have ended, in order. The same direct fit leads to the same search, so a cancelled one goes on by
 * taking these in place of its first fits. */
typedef struct {
    double rotation_deg, defocus_nm; /* of that direct fit, which another device may round differently */
    unsigned count;
    sb_trial_fit fits[SB_MOST_TRIALS];
    double blank_error;
    float strip_offsets[(SB_STRIP_ROWS + 1) * (SB_STRIP_COLUMNS + 1)][2]; /* as in sb_positions */
} sb_trial_log;

typedef struct {
    const sb_job *job;
    sb_wave_grid grid;
    sb_patterns patterns;
    sb_error_range range;
    sb_trial_log *log;
    unsigned asked; /* trials so far, whether fitted or found in the log */
    double step;    /* a factor on every step */
    bool on_strip;  /* the trials then share the positions' offsets, and either refine those or hold the optics */
    bool refines_offsets;
    double done, total; /* passes */
} sb_trials;

/* As many as the user gave or the gap needs, but at most `most`. */
int sb_slices_for(const sb_job *job, const sb_optics *optics, double gap, int most);
/* The part of at most this size with the most contrast, clear of the flyback at the start of each row. */
sb_raster sb_trial_raster(const sb_job *job, int rows, int columns);
/* Each trial starts from an empty specimen, so one with poor optics leaves no mark on the next. */
sb_status sb_trials_fit(sb_trials *trials, sb_trial_fit *tried, int passes, sb_error *err);
/* Lowers the step for as long as that helps this start. */
sb_status sb_trials_choose_step(sb_trials *trials, const sb_trial_fit *start, sb_error *err);
/* The number of probe modes that predicts the held-out patterns best. */
sb_status sb_trials_choose_modes(sb_trials *trials, const sb_trial_fit *start, int *modes, sb_error *err);
/* Moves the trials to a strip, and refines the geometry there. */
sb_status sb_trials_measure_drift(sb_trials *trials, sb_geometry *geometry, sb_error *err);
