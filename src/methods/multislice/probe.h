/* The probe's modes, over the cells of the aperture and its edge. Each is a free complex shape times the phase of the
 * lens, which all share. Smooth phases are left to the lens, so that the shapes neither move nor defocus the probe. */
#pragma once
#include "methods/multislice/grid.h"
#include "optics/optics.h"

/* The lens values that are refined, through third order. Their basis starts with a constant and two ramps. */
enum { SB_REFINED_LENS = 8, SB_LENS_BASIS = 3 + SB_REFINED_LENS };

typedef struct {
    float re, im;
} sb_pair;

typedef struct {
    const sb_wave_grid *grid;
    int modes;
    size_t count;
    int *cells;
    float (*u)[2];
    float *start_turns; /* the lens phase that it started with */
    /* Phases that are orthonormal over the aperture, or zero for a term that is held. Row i of the matrix gives number
     * i from the constant, the ramps and the lens values, as phases at the rim. */
    float (*basis)[SB_LENS_BASIS];
    double to_lens[SB_LENS_BASIS][SB_LENS_BASIS];
    sb_pair *shapes;                 /* [modes][count] */
    sb_pair *phasors;                /* [count], as last laid out */
    float *phase_slopes, (*sums)[3]; /* work space */
} sb_probe_modes;

/* The slopes of the likelihood by the lens's coefficients, and by the phases u[0], u[1] and |u|^2. */
typedef struct {
    double by_lens[SB_REFINED_LENS], by_ramp[2], by_square;
    double by_widening; /* as in sb_probe_modes_widen() */
} sb_probe_slopes;

/* The modes of a Gaussian source. `held` has the lens terms that stay as they are. The arrays belong to the scope. */
sb_status sb_probe_modes_make(sb_scope *scope, const sb_wave_grid *grid, const sb_optics *optics, const sb_optics *held,
                              int modes, sb_probe_modes *probe, sb_error *err);
/* Writes the aperture's cells of sb_multislice_model's probe. The wave first travels `depth` down a tilted specimen,
 * both as in sb_probe. */
void sb_probe_modes_lay_out(sb_probe_modes *probe, const double lens[SB_REFINED_LENS], double depth,
                            const double tilt[2], float *planes);
/* Takes sb_multislice_model's probe_slopes, and moves the shapes against them by `step`. */
sb_probe_slopes sb_probe_modes_learn(sb_probe_modes *probe, const float *slopes, float step);
/* Makes the source exp(widening) times as wide, by moving power between the modes. */
void sb_probe_modes_widen(sb_probe_modes *probe, double widening);
/* Adds the coefficients to the lens that the probe started with. */
void sb_probe_modes_add_lens(const sb_probe_modes *probe, const double lens[SB_REFINED_LENS], sb_optics *optics);
/* The phase, in turns, of travelling so far down a tilted specimen. */
static inline double sb_travel_turns(const float u[2], double depth, const double tilt[2])
{
    return depth * (u[0] * (tilt[0] - u[0] / 2) + u[1] * (tilt[1] - u[1] / 2));
}
