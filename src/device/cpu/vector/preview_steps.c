#include "device/preview_steps.h"
#include "device/cpu/vector/vector.h"

const sb_preview_steps SB_AT_LEVEL(sb_cpu_preview_steps) = {0};
