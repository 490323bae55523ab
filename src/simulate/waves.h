/* Multislice: the probe is a wave that crosses the specimen one thin layer at a time. It shares no physics with the
 * reconstruction, so each checks the other. Waves lie in detector axes, as interleaved complex floats. */
#pragma once
#include "device/device.h"
#include "simulate/coherence.h"
#include "simulate/specimen.h"

typedef struct {
    sb_optics optics;
    int detector[2];
    int side, oversample; /* samples along the wave, and along a detector pixel */
    int pad_px[2];        /* pixels of wave before the detector's first */
    int slices, modes;
    double margin_A; /* how far from the probe the wave meets atoms */
    sb_canvas canvas;
    float *probes, *travel, *layers; /* a probe for each mode, and a layer for each slice */
} sb_waves;

/* Chooses sizes for the simulation, but makes nothing. */
sb_status sb_waves_plan(const sb_simulation *simulation, sb_waves *waves, sb_error *err);
sb_status sb_waves_prepare(sb_scope *scope, const sb_simulation *simulation, sb_waves *waves, sb_error *err);
/* The floats of work that sb_waves_pattern() needs. */
size_t sb_waves_work_count(const sb_waves *waves);
/* The expected counts at a scan position that the probe misses by error_A. `cpu` must be the calling thread's alone. */
sb_status sb_waves_pattern(const sb_waves *waves, sb_device *cpu, int row, int column, const double error_A[2],
                           float *work, float *pattern, sb_error *err);
