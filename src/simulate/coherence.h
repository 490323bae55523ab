/* A probe with source blur and focal spread, as a few modes whose intensities add. */
#pragma once
#include "base/memory.h"

enum { SB_MOST_PROBE_MODES = 256 };

/* A sample of the aperture, in units in which two samples a distance d apart have a coherence of exp(-d^2 / 2): the
 * phases that one standard deviation of the source's two axes, and of the focus, gives it. */
typedef struct {
    double phase_rad[3];
} sb_ray_phases;

/* Each mode is a real factor for each ray. The squares of a ray's factors add up to 1. */
typedef struct {
    int count;
    float *factors[SB_MOST_PROBE_MODES];
} sb_coherent_modes;

/* The modes last as long as the scope. */
sb_status sb_coherent_modes_find(sb_scope *scope, const sb_ray_phases *rays, size_t count, sb_coherent_modes *modes,
                                 sb_error *err);
