/* The steps of multislice ptychography. math/multislice.h has the layouts and the formulas.
 *
 * For each mode, the probe is shifted, and then multiplied by each slice's transmission, with the propagator between
 * slices. The modes' intensities are added and blurred, with zeros round the grid, and a background makes
 * up the expected counts. */
#pragma once
#include "device/device.h"
#include "math/multislice_types.h"

/* All of float32. */
typedef struct {
    sb_model_shape shape;
    sb_buffer object, velocity, transmission; /* complex [slices][height][width] */
    sb_buffer slopes;              /* the same, by log amplitude and phase; then the illumination, summed over slices */
    sb_buffer usual_illumination;  /* [height][width], of a batch */
    sb_buffer probe, probe_slopes; /* complex [modes][side][side]; the slopes are by the conjugate */
    sb_buffer propagator;          /* complex [side][side], of size 1 / side^2 */
    sb_buffer cells;               /* the weights, the floors and the background, each [side][side] */
} sb_multislice_model;

/* How many waves of each mode are kept for the way back. */
static inline int sb_kept_waves(const sb_model_shape *shape, sb_wanted wanted)
{
    return shape->slices * (wanted == SB_FIND_GAPS ? 2 : wanted == SB_FIND_SLOPES);
}

typedef struct {
    const sb_buffer *patterns; /* [slots][side][side] */
    const sb_placed_pattern *placements;
    size_t count;
    sb_wanted wanted;
} sb_batch;

typedef struct sb_multislice_steps {
    /* Fills the box's cells of `count` patterns, from `first_slot` on, from boxes of pixels. */
    sb_status (*prepare)(sb_device *, const sb_buffer *boxes, const sb_binning *, size_t count, size_t first_slot,
                         sb_buffer *patterns, sb_error *);
    /* Fills `fits`, on the host. From SB_FIND_SLOPES on, it adds to the model's slopes and probe_slopes, in the
     * batch's order. */
    sb_status (*evaluate)(sb_device *, sb_multislice_model *, const sb_batch *, sb_pattern_fit *fits, sb_error *);
    /* Steps the object, makes its transmission, and clears its slopes. */
    sb_status (*update)(sb_device *, sb_multislice_model *, const sb_update_rule *, sb_error *);
} sb_multislice_steps;
