/* Which of the two branches shows matter. */
#pragma once
#include "device/device.h"

/* Atoms advance the phase in peaks, so the right branch's image is skewed upward. Gives that skew in standard errors,
 * judged by how well the parts of the image agree on it: negative for the wrong branch. The device must be a CPU. */
sb_status sb_skew_sigmas(sb_device *cpu, const float *phase, const int size[2], const double pixel_A[2], double *sigmas,
                         sb_error *err);
