#include "device/fit_steps.h"
#include "device/cpu/vector/vector.h"

const sb_fit_steps SB_AT_LEVEL(sb_cpu_fit_steps) = {0};
