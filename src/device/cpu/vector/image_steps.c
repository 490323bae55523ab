#include "device/image_steps.h"
#include "device/cpu/vector/vector.h"

const sb_image_steps SB_AT_LEVEL(sb_cpu_image_steps) = {0};
