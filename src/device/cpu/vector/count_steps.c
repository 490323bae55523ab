#include "device/count_steps.h"
#include "device/cpu/vector/vector.h"

const sb_count_steps SB_AT_LEVEL(sb_cpu_count_steps) = {0};
