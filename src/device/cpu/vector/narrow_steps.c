#include "device/narrow_steps.h"
#include "device/cpu/vector/vector.h"

const sb_narrow_steps SB_AT_LEVEL(sb_cpu_narrow_steps) = {0};
