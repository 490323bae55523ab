#pragma once
#include "device/cpu/vector/layout.h"

sb_status SB_AT_LEVEL(sb_weigh)(sb_device *device, const sb_probe *probe, sb_sums *sums, sb_error *err);
