#pragma once
#include "device/cpu/vector/layout.h"

sb_status SB_AT_LEVEL(sb_solve)(sb_device *device, const sb_offset *offsets, size_t pixels, const sb_probe *probe,
                                float damping, sb_sums *sums, sb_error *err);
