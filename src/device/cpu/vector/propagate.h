/* One pattern through the specimen and back, on one thread. */
#pragma once
#include "device/cpu/vector/wave_lines.h"
#include "device/multislice_steps.h"

#define sb_propagation_work_bytes SB_AT_LEVEL(sb_propagation_work_bytes)
#define sb_propagate SB_AT_LEVEL(sb_propagate)

/* What a pattern adds to the model's slopes, as strips in the order of sb_line_at(). All lack a factor of 1 / side^2,
 * and the object's one of 2 as well. */
typedef struct {
    sb_c *object; /* [slices] */
    sb_c *probe;  /* [modes] */
    sb_f *illumination;
} sb_pattern_slopes;

typedef struct {
    const sb_multislice_model *model;
    const sb_batch *batch;
    sb_wave_lines lines;
} sb_propagation;

size_t sb_propagation_work_bytes(const sb_model_shape *shape, sb_wanted wanted);
sb_pattern_fit sb_propagate(const sb_propagation *job, const sb_placed_pattern *placed, void *work,
                            sb_pattern_slopes out);
