/* What multislice.cl and its host code share. */
#ifndef SB_GPU_MULTISLICE_LAUNCH_H
#define SB_GPU_MULTISLICE_LAUNCH_H

#include "math/multislice_types.h"

/* The work space holds these waves for each mode of each pattern. Sweeps take turns with the first two, and the kept
 * ones follow the last. */
enum { SB_WAVE_TURNS = 0, SB_WAVE_FAR = 2, SB_WAVE_SPARE, SB_WAVE_KEPT };

typedef struct {
    sb_model_shape shape;
    int wanted;
    int waves;        /* for each mode of each pattern */
    int first, count; /* the batch's patterns that are in the work space */
} sb_wave_launch;

#endif
