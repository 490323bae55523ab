/* Multislice ptychography, as kernels take it. Shared with GPU code, so structs hold only 4-byte fields. Include
 * transfer.h first.
 *
 * A wave is a square of cells on the detector's own axes. Its transform is stored transposed: the object's columns are
 * conjugate to the wave's rows. Complex arrays are a plane of real parts and then one of imaginary parts. */
#ifndef SB_MATH_MULTISLICE_H
#define SB_MATH_MULTISLICE_H

#include "math/multislice_types.h"

/* What shifts a wave by so many pixels along one axis. */
SB_FN sb_c sb_shift_ramp(sb_f cell, float shift, int side)
{
    return sb_phasor((0.5f * (float)side - cell) * (shift / (float)side));
}

/* The slope of the likelihood by a cell's expected counts. It is Poisson's, with `floor` added to both counts, which
 * keeps it unbiased and bounds it where the model is still dark. */
SB_FN sb_f sb_count_slope(sb_f expected, sb_f counts, sb_f weight, sb_f floor)
{
    return weight * (expected - counts) * sb_recip(expected + floor);
}

/* What judges a model. Its weights depend on no model, so noise adds the same to all. */
SB_FN sb_f sb_count_error(sb_f expected, sb_f counts, sb_f weight, sb_f floor)
{
    return weight * (expected - counts) * (expected - counts) * sb_recip(floor);
}

/* The slope of the likelihood by the wave's log amplitude (re) and phase (im), where `back` is its slope by the wave's
 * conjugate. Both lack a factor of 2. */
SB_FN sb_c sb_wave_slope(sb_c sum, sb_c back, sb_c wave)
{
    return sb_add_mul_conj(sum, back, wave);
}

SB_FN sb_f sb_usual_illumination(sb_update_rule rule, sb_f usual, sb_f illumination)
{
    return illumination + (usual - illumination) * rule.memory;
}

/* Counts cannot curve the likelihood by more than four times the illumination, so this is a safe Newton step. */
SB_FN sb_f sb_newton_scale(sb_update_rule rule, sb_f illumination, sb_f usual)
{
    return -0.25f * sb_recip(illumination + usual + rule.least_illumination);
}

/* A pixel of a slice. In each pair, `re` is for the amplitude and `im` for the phase. */
typedef struct {
    sb_c value; /* the amplitude less 1, and the phase in radians */
    sb_c velocity;
} sb_voxel;

/* `mean` is the slope's mean over the slices. */
SB_FN sb_voxel sb_voxel_step(sb_update_rule rule, sb_voxel v, sb_c slope, sb_c mean, sb_f scale)
{
    const sb_c step =
        sb_add(sb_scale(mean, scale * (rule.common_step - rule.own_step)), sb_scale(slope, scale * rule.own_step));
    const sb_c velocity = sb_complex(v.velocity.re * rule.momentum + step.re * rule.amplitude_share,
                                     v.velocity.im * rule.momentum + step.im);
    const sb_c value = sb_complex(sb_max(sb_min(v.value.re + velocity.re, sb_splat(0.0f)), sb_splat(-0.9f)),
                                  sb_max(v.value.im + velocity.im, sb_splat(rule.least_phase_rad)));
    v.velocity = sb_sub(value, v.value);
    v.value = value;
    return v;
}

SB_FN sb_c sb_transmission(sb_c value)
{
    return sb_scale(sb_phasor(value.im * (1.0f / SB_TAU)), value.re + 1.0f);
}

#endif
