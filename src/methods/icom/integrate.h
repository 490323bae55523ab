/* From a phase's slopes to the phase. */
#pragma once
#include "device/device.h"

/* `slopes` holds the image of the slope along the rows' axis, then that along the columns'. Their means are ignored. */
sb_status sb_integrate_slopes(sb_device *cpu, const float *slopes, const int size[2], const double step_A[2],
                              float *phase, sb_error *err);
