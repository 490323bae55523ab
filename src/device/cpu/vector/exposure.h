/* One pattern through the specimen and back, on one thread. */
#pragma once
#include "device/cpu/vector/wave_lines.h"
#include "device/multislice_steps.h"

#define sb_exposure_work_bytes SB_AT_LEVEL(sb_exposure_work_bytes)
#define sb_expose SB_AT_LEVEL(sb_expose)

/* What an exposure adds to the model's slopes, as strips in the order of sb_line_at(). All lack a factor of 1 / side^2,
 * and the object's one of 2 as well. */
typedef struct {
    sb_c *object; /* [slices] */
    sb_c *probe;  /* [modes] */
    sb_f *illumination;
} sb_exposure_slopes;

typedef struct {
    const sb_multislice_model *model;
    const sb_batch *batch;
    sb_wave_lines lines;
} sb_exposure_job;

size_t sb_exposure_work_bytes(const sb_model_shape *shape, sb_wanted wanted);
sb_exposure_fit sb_expose(const sb_exposure_job *job, const sb_exposure *exposure, void *work, sb_exposure_slopes out);
